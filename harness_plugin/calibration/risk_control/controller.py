"""Chooses which texts to propose and how many of them to audit, for the least human work.

It goes by the model's probabilities. A poor plan costs work, and never makes a proof false.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import bdtrc, expit, logit

from harness_plugin.calibration.risk_control import audit_bound
from harness_plugin.calibration.risk_control.proof import (
    COSTS,
    CREDIT,
    ESTIMATED,
    LOST,
    UNSEEN,
    Claim,
    Entry,
    Proof,
    part_of_period,
)
from harness_plugin.core.arrays import Bools, Floats, Ints
from review_queue.contract.limits import Limit

RATES = (0.02, 0.03, 0.045, 0.065, 0.09, 0.12, 0.16, 0.21, 0.28, 0.37, 0.5)
SAMPLE = (60, 250)
"""The random sample with which a model starts is an eighth of the texts, within these numbers."""
LATEST_AUDITS = (25, 50, 100, 300)
_FALSE_ALARM = 0.0003
_LEVELS = np.linspace(0.0125, 1, 80)
_RESERVE = (2, 0.2)
"""While texts arrive, the room that is kept free: audited losses, and standard errors."""
_LEEWAY = 1.15
"""Under a budget, texts are accepted up to this multiple of the bound that is expected."""
_REACH = (0.5, 1, 2, 4, 8, 16)
"""The multiples of its horizon that a proof which is behind tries in turn."""
_NEAR_MISSES = (1.08, 1.16, 1.3)
_HORIZONS = (3000, 200_000)
"""A stream is planned as far ahead as it has come, but within these numbers of texts."""
_PATIENCE = (7, 200)
"""Held texts wait for the plan, so a slow stream's covers only so many days, or so many texts."""


@dataclass(frozen=True, kw_only=True)
class Texts:
    """What a model expects of some texts. The rows of each array are the limits."""

    chances: Floats
    """That the answer is wrong, or for a miss limit that the text is one that it concerns."""
    corrected: Floats
    """The same, as recent verdicts correct it."""
    answered: Bools
    """For a miss limit, whether the answer says so already."""
    forced: Bools
    """(texts,): whether a person must see it, whatever the rule."""

    def __len__(self) -> int:
        return len(self.forced)

    @property
    def doubts(self) -> Floats:
        """What a rule's cutoffs are compared with."""
        return np.where(self.answered, 0, self.chances)

    def where(self, texts: Bools | Ints | slice, limits: list[int] | slice = slice(None)) -> Self:
        rows = {x: getattr(self, x)[limits][:, texts] for x in ("chances", "corrected", "answered")}
        return replace(self, **rows, forced=self.forced[texts])

    def __add__(self, other: "Texts") -> "Texts":
        return Texts(**{x: np.hstack([own, vars(other)[x]]) for x, own in vars(self).items()})


@dataclass(frozen=True, kw_only=True)
class Plan:
    rate: float
    """The share of proposals to audit."""
    cutoffs: list[float]
    """For each limit, the highest doubt that is proposed."""
    accepted: int
    """How many of the open texts are to be proposed, from the start of `Outlook.order`."""
    share: float
    """Of the open texts and those that are planned for, the share that should need no person."""
    share_of_new: float
    """The same, of the latter alone."""
    bounds: list[float]
    """For each limit, what is then expected to be proven."""
    losses: list[float]
    """For each limit, the loss that is expected of a proposal."""


@dataclass(frozen=True, kw_only=True)
class Outlook:
    """A proof, with all that is still to happen to it."""

    proof: Proof
    open: Texts
    """Not decided, and not proposed."""
    typical: Texts
    """Like those that will arrive."""
    horizon: float = 0
    """How many are planned for."""
    entries: Mapping[Entry, int] = field(default_factory=Counter)
    """Every proposal so far, but for the audits that still wait."""
    waiting: Texts
    """Those audits."""
    waiting_rates: Sequence[float] = ()
    rates: Sequence[float] = RATES

    @cached_property
    def order(self) -> Ints:
        """The open texts, from the safest to the most doubtful."""
        return np.argsort(self._strain[: len(self.open)], kind="stable")

    def plan(self) -> Plan | None:
        """The least work that is expected to keep every limit. None where nothing would."""
        proof, keeps = self.proof, self._spared > 0
        for row, (claim, (tally, found)) in enumerate(zip(proof.claims, self._ends, strict=True)):
            error = np.sqrt(tally[..., ESTIMATED] / self._rates)
            reserve = (self.horizon > 0) * (_RESERVE[0] / self._rates + _RESERVE[1] * error)
            wealth = proof.log_wealth(claim, tally, self._rates)
            allowed = claim.allowed(tally, found) - reserve
            keeps = keeps & audit_bound.rules_out(allowed, wealth, proof.delta(claim))
            if self.horizon:
                keeps &= self._kept_by_new_texts(row, claim.limit) & self._bearable(row, claim)
        return self._plan_at(np.where(keeps, self._spared, -1)) if keeps.any() else None

    def plan_within(self, decisions: float) -> Plan | None:
        """The plan that proves most with this many decisions, whatever the limits are."""
        if not self._spared.size:
            return None
        needed = min(self._weights.sum() - decisions, self._spared.max())
        if needed <= 0:
            return self.plan() or self.plan_within(self._weights.sum() - self._spared.min() / 2)
        first = self._spared >= needed
        first[1:] &= ~first[:-1].copy()
        shares = [claim.limit.share for claim in self.proof.claims]
        strains = [bound / x for bound, x in zip(self._bounds(first), shares, strict=True)]
        merit = np.full(first.shape, -np.inf)
        # The mean breaks ties, as where one limit cannot be proven at all.
        merit[first] = -np.max(strains, axis=0) - np.mean(strains, axis=0) / 100 if shares else 0
        return self._plan_at(merit)

    def staked(self, limits: Sequence[Limit], part: float, *, rounds: int = 2) -> "Outlook":
        """With new claims, whose stakes suit these texts. For a proof without a proposal yet."""
        outlook, rate, growing = self, 0.2, self.horizon > 0
        for turn in range(rounds):
            if turn:
                rate = plan.rate if (plan := outlook.plan()) else RATES[-1]
            claims = []
            for row, limit in enumerate(limits):
                whole = self._weights @ self._texts.corrected[row]
                whole += sum(n for x, n in self.proof.found.items() if limit.concerns(x))
                whole = 0.7 * self._weights.sum() if limit.label is None else whole
                delta = part * (1 - self.proof.confidence) / len(limits)
                stake = audit_bound.best_stake(limit.share * whole, rate, delta)
                weight = min(limit.share / (1 - limit.share), 1)
                own = {"part": part / len(limits), "stake": stake, "weight": weight}
                claims.append(Claim(limit=limit, growing=growing, **own))
            outlook = replace(self, proof=replace(self.proof, claims=claims))
        return outlook

    def with_limits(self, limits: Sequence[Limit]) -> "Outlook":
        """With other shares of the same limits."""
        return replace(self, proof=self.proof.with_limits(limits))

    def for_stream(self, horizon: float) -> "Outlook":
        return replace(self, open=self.open.where(slice(0)), horizon=horizon)

    def afresh(self, row: int, limit: Limit, texts: float) -> "Outlook":
        """For so many typical texts in a new task, whose only limit takes the place of this row."""
        typical, proof = self.typical.where(slice(None), [row]), replace(self.proof, claims=[])
        proof.entries, proof.found, proof.lowest_rate = Counter(), Counter(), 1
        none = typical.where(slice(0))
        new = Outlook(proof=proof, open=none, typical=typical, horizon=texts, waiting=none)
        return new.staked([limit], part_of_period(1), rounds=1)

    @cached_property
    def _texts(self) -> Texts:
        return self.open + self.typical if self.horizon else self.open

    @cached_property
    def _weights(self) -> Floats:
        each = self.horizon / max(len(self.typical), 1)
        return np.where(np.arange(len(self._texts)) < len(self.open), 1, each)

    @cached_property
    def _rates(self) -> Floats:
        return np.array(self.rates)

    @cached_property
    def _strain(self) -> Floats:
        """For each text: if it were accepted with all that are less doubtful, the highest rate as
        a share of its limit. So all cutoffs loosen together."""
        texts, weights = self._texts, self._weights
        strain = np.where(texts.forced, np.inf, 0)
        for row, claim in enumerate(self.proof.claims):
            place = np.unique(texts.doubts[row], return_inverse=True)[1]
            free = weights * ~texts.forced
            losses = np.bincount(place, free * texts.corrected[row] * ~texts.answered[row]).cumsum()
            if claim.limit.label is None:
                rates = losses / np.maximum(np.bincount(place, free).cumsum(), 1e-9)
                # The limit may have room for it, but nobody wants an answer that is likely wrong.
                strain[texts.corrected[row] > max(0.5, 2 * claim.limit.share)] = np.inf
            else:
                rates = losses / (
                    weights @ texts.corrected[row] + claim.found(self.proof.found) + 1
                )
            strain = np.maximum(strain, rates[place] / claim.limit.share)
        return strain

    @cached_property
    def _levels(self) -> Floats:
        """The strain up to which each rule proposes."""
        free = np.isfinite(self._strain)
        if not free.any():
            return np.zeros(0)
        weights = self._weights[free]
        found = np.quantile(self._strain[free], _LEVELS, weights=weights, method="inverted_cdf")
        return np.unique(found)

    def _by_rule(self, values: Floats | Bools | float) -> Floats:
        """(rules, 1): the weighted sum over the texts that each rule proposes."""
        sums = np.bincount(self._first_rule, self._weights * values, len(self._levels) + 1)
        return sums.cumsum()[:-1, None]

    @cached_property
    def _first_rule(self) -> Ints:
        return np.searchsorted(self._levels, self._strain)

    @cached_property
    def _spared(self) -> Floats:
        """(rules, rates): the texts that nobody would see."""
        return self._by_rule(1) * (1 - self._rates)

    @cached_property
    def _ends(self) -> list[tuple[Floats, Floats]]:
        """For each claim, its expected tally and its found texts at the end, by rule and rate."""
        ends, rates = [], self._rates
        for row, claim in enumerate(self.proof.claims):
            chance, answered = self._texts.corrected[row], self._texts.answered[row]
            start, found = self._start(row, claim)
            tally = np.tile(start, (*self._spared.shape, 1))
            tally[..., UNSEEN] += self._spared
            tally[..., CREDIT] += self._by_rule(answered) * (1 - rates)
            for size, losses in ((1, chance * ~answered), (claim.weight, (1 - chance) * answered)):
                expected = self._by_rule(losses)
                tally[..., ESTIMATED] += size * expected * (1 - rates)
                tally[..., COSTS] += (expected * rates)[..., None] * audit_bound.audit_cost(
                    rates, size
                )
            ends.append(
                (tally, found + self._weights @ chance - self._by_rule(chance) * (1 - rates))
            )
        return ends

    def _start(self, row: int, claim: Claim) -> tuple[Floats, float]:
        tally, found = claim.tally(self.entries), float(claim.found(self.proof.found))
        if self.waiting:
            chance, answered = self.waiting.corrected[row], self.waiting.answered[row]
            rates, place = np.unique(self.waiting_rates, return_inverse=True)
            for size, losses in ((1, chance * ~answered), (claim.weight, (1 - chance) * answered)):
                tally[COSTS] += np.bincount(place, losses) @ audit_bound.audit_cost(rates, size)
            found += chance.sum()
        return tally, found

    def bounds_so_far(self) -> list[float]:
        """What the proposals would prove together, if the audits that wait found nothing."""
        whole = replace(
            self.proof, entries=Counter(self.entries), proven_rate=self.proof.lowest_rate
        )
        return [whole.bound(x, whole.found) + 1e-9 if whole.covered else 0 for x in whole.claims]

    def is_behind(self) -> bool:
        """Whether the proposals so far would fail, once people have done what waits."""
        for row, claim in enumerate(self.proof.claims):
            tally, found = self._start(row, claim)
            if not self.proof.holds(claim, tally, found + self.open.corrected[row].sum()):
                return True
        return False

    def _bearable(self, row: int, claim: Claim) -> Bools:
        """(rates,): a lower rate gives up the high stakes, on which a young proof still rests."""
        (tally, found), proof = self._start(row, claim), self.proof
        allowed = claim.allowed(tally, found + self.open.corrected[row].sum())
        wealth = proof.log_wealth(claim, tally, self._rates)
        holds = audit_bound.rules_out(allowed, wealth, proof.delta(claim))
        return holds | ~holds[-1] | (self._rates >= proof.lowest_rate)

    def _kept_by_new_texts(self, row: int, limit: Limit) -> Bools:
        """So that a good year does not pay for a bad month."""
        new = np.arange(len(self._texts)) >= len(self.open)
        chance = self._texts.corrected[row] * new
        losses = self._by_rule(chance * ~self._texts.answered[row])
        if limit.label is None:
            return losses <= limit.share * self._by_rule(new)
        return losses * (1 - self._rates) <= limit.share * (self._weights @ chance)

    def _bounds(self, chosen: Bools) -> list[Floats]:
        proof, bounds = self.proof, []
        rates = np.broadcast_to(self._rates, chosen.shape)[chosen]
        for claim, (tally, found) in zip(proof.claims, self._ends, strict=True):
            wealth = proof.log_wealth(claim, tally[chosen], rates)
            losses = audit_bound.upper_bound(wealth, proof.delta(claim))
            bounds.append(claim.rate_at(losses, tally[chosen], found[chosen]))
        return bounds

    def _plan_at(self, merit: Floats) -> Plan:
        rule, rate = np.unravel_index(merit.argmax(), merit.shape)
        chosen = np.zeros(merit.shape, bool)
        chosen[rule, rate] = True
        texts, proposed = self._texts, self._first_rule <= rule
        weights, spared = self._weights[proposed], float(self._spared[rule, rate])
        losses = (texts.corrected * ~texts.answered)[:, proposed] @ weights / weights.sum()
        new = proposed[len(self.open) :]
        return Plan(
            rate=float(self._rates[rate]),
            cutoffs=[_cutoff(doubts, proposed) for doubts in texts.doubts],
            accepted=int(proposed[: len(self.open)].sum()),
            share_of_new=float(new.mean() * (1 - self._rates[rate])) if len(new) else 0,
            share=spared / self._weights.sum(),
            bounds=[float(x[0]) for x in self._bounds(chosen)],
            losses=losses.tolist(),
        )


def _cutoff(doubts: Floats, proposed: Bools) -> float:
    """Midway to the next higher doubt, or else to ½. Scores that come in clusters shift a little
    from day to day, and a cutoff at a cluster's edge would then send it all to people."""
    highest = doubts[proposed].max()
    higher = doubts[doubts > highest]
    if (next_doubt := higher.min() if higher.size else 0.5) <= highest:
        return float(highest)
    ends = logit(np.clip([highest, next_doubt], 1e-9, 1 - 1e-9))
    return float(np.clip(expit(ends.mean()), highest, np.nextafter(next_doubt, 0)))


def horizon(texts: int, texts_a_day: float = np.inf) -> float:
    """For how many more texts to plan, in a stream that has had so many."""
    soon = max(_PATIENCE[0] * texts_a_day, _PATIENCE[1])
    return min(max(texts, _HORIZONS[0]), _HORIZONS[1], soon)


def steer(outlook: Outlook, decisions: float | None = None) -> tuple[Outlook, Plan | None]:
    """The plan, and the outlook that it is for.

    Under a budget of so many `decisions`, the outlook's proof has the limits that the plan can
    keep, where those are looser than the ones that were asked for.
    """
    if decisions is not None:
        plan, claims = outlook.plan_within(decisions), outlook.proof.claims
        bounds = [_LEEWAY * x for x in plan.bounds] if plan else outlook.bounds_so_far()
        shares = [min(max(x.limit.share, y), 0.99) for x, y in zip(claims, bounds, strict=True)]
        limits = [x.limit._replace(share=y) for x, y in zip(claims, shares, strict=True)]
        return outlook.with_limits(limits), plan
    # The horizon recedes, so a proof that is behind must aim to hold as soon as it can.
    factors = _REACH if outlook.horizon and outlook.is_behind() else (1,)
    for factor in factors:
        further = outlook if factor == 1 else replace(outlook, horizon=factor * outlook.horizon)
        if plan := further.plan():
            return further, plan
    # What a file's audits fail to cover needs people anyway, so a near miss is worth trying.
    for factor in () if outlook.horizon else _NEAR_MISSES:
        limits = [
            x.limit._replace(share=min(factor * x.limit.share, 0.99)) for x in outlook.proof.claims
        ]
        if plan := outlook.with_limits(limits).plan():
            return outlook, plan
    return outlook, None


def room(proof: Proof, plan: Plan, audits: Sequence[Entry], accepted: int) -> int:
    """How many more texts may be accepted at once, beyond those that are proven.

    `accepted` were so already, and `audits` are the decided ones beyond the prefix. Such texts
    spend what lies between the estimate and the limit, at their expected rate, and earn nothing.
    So acceptance outlasts a night without moderators, and ends if audits stay away or go badly.
    """
    most = sum(proof.entries.values())
    for claim, each in zip(proof.claims, plan.losses, strict=True):
        tally, found = claim.tally(proof.entries), claim.found(proof.found)
        if proof.bound(claim, proof.found) > claim.limit.share:
            return 0
        spent = max(each * accepted, claim.tally(Counter(audits))[ESTIMATED])
        left = claim.allowed(tally, found) - tally[ESTIMATED] - spent
        most = min(most, accepted + left / max(each, 1e-6))
    return max(int(most) - accepted, 0)


def alarms(proof: Proof, audits: Sequence[Entry]) -> list[Limit]:
    """The limits that the latest audits of a stream, newest first, are clearly above. A long good
    record would go on covering such texts, and a good year is not to pay for a bad month."""
    above = []
    for claim in proof.claims if audits and proof.covered else ():
        tally = claim.tally(proof.entries)
        each = min(claim.allowed(tally, claim.found(proof.found)) / tally[UNSEEN], 1)
        for latest in (audits[:count] for count in LATEST_AUDITS):
            lost = int(claim.tally(Counter(latest))[LOST])
            if lost and bdtrc(lost - 1, len(latest), each) < _FALSE_ALARM:
                above.append(claim.limit)
                break
    return above


def fewest_texts(limit: Limit, delta: float) -> int:
    """What a proof takes if the model makes no mistake: texts, or those that the limit concerns."""
    rate = RATES[-1]
    losses = np.log(1 / delta) / -np.log1p(-rate)
    if limit.label is None:
        return int(np.ceil(losses / limit.share / (1 - rate))) + SAMPLE[0]
    return int(np.ceil(losses / limit.share))
