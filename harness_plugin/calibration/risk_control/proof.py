"""What the audits prove about the texts that were proposed for acceptance.

A proof covers a prefix of the proposals, and keeps only their totals. docs/proof.md derives it.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from harness_plugin.calibration.risk_control import audit_bound
from harness_plugin.core.arrays import Floats
from review_queue.contract.limits import Limit

Labels = tuple[str, ...]

UNSEEN, CREDIT, RECOVERED, ESTIMATED, AUDITS, LOST = range(6)
COSTS = slice(6, None)
"""The columns of a tally, which is a sum over proposals:

UNSEEN     texts that no person has seen
CREDIT     for a miss limit, those of them that have its label as their answer
RECOVERED  losses that were not audited, and that people have found all the same
ESTIMATED  the losses that were not audited, as the audited ones estimate them
AUDITS     audits with a verdict
LOST       audits that are, or count as, a whole loss
COSTS      for each stake, what the audited losses have cost
"""
_WIDTH = COSTS.start + len(audit_bound.STAKES)


class Entry(NamedTuple):
    """All that a proof knows of one proposal."""

    labels: Labels
    rate: float = 0
    """The probability with which it became an audit. It is 0 where it did not."""
    verdicts: tuple[Labels, ...] = ()
    """Each different one that it has had. The worst counts, or looking again at only the model's
    mistakes would flatter it."""

    def renamed(self, today: Callable[[str], str]) -> Self:
        verdicts = tuple(sorted({renamed(verdict, today) for verdict in self.verdicts}))
        return self._replace(labels=renamed(self.labels, today), verdicts=verdicts)


def renamed(labels: Iterable[str], today: Callable[[str], str]) -> Labels:
    return tuple(sorted(set(map(today, labels))))


@dataclass(frozen=True, kw_only=True)
class Claim:
    """One limit under proof. Only the limit's share may change once a coin has been flipped."""

    limit: Limit
    part: float
    """Its part of the chance of a false guarantee."""
    stake: float
    growing: bool
    weight: float
    """For a miss limit, the size of the loss where a text is wrongly accepted as its label. That
    bounds the texts accepted rightly from below, and those count among the label's texts."""

    def loss(self, labels: Labels, verdict: Labels | None) -> float:
        """Without a verdict, the worst that one could be."""
        if self.limit.label is None:
            return float(verdict is None or not set(labels) <= set(verdict))
        answered = self.limit.concerns(labels)
        if verdict is not None and answered == self.limit.concerns(verdict):
            return 0
        return self.weight if answered else 1

    def tally(self, entries: Mapping[Entry, int]) -> Floats:
        return sum((count * _row(self, x) for x, count in entries.items()), np.zeros(_WIDTH))

    def found(self, verdicts: Mapping[Labels, int]) -> int:
        return max(sum(n for x, n in verdicts.items() if self.limit.concerns(x)), 0)

    def allowed(self, tally: Floats, found: Floats | float) -> Floats:
        """The unaudited losses at which the limit would just be kept."""
        share = self.limit.share
        if self.limit.label is None:
            return share * tally[..., UNSEEN] + tally[..., RECOVERED]
        odds = share / (1 - share)
        return odds * found + min(odds, self.weight) * tally[..., CREDIT] + tally[..., RECOVERED]

    def rate_at(self, losses: Floats, tally: Floats, found: Floats | float) -> Floats:
        """The lowest limit that allows so many unaudited losses."""
        losses, credit = np.maximum(losses - tally[..., RECOVERED], 0), tally[..., CREDIT]
        if self.limit.label is None:
            return np.minimum(losses / np.maximum(tally[..., UNSEEN], 1e-9), 1)
        odds = np.maximum(
            losses / np.maximum(found + credit, 1e-9),
            (losses - self.weight * credit) / np.maximum(found, 1e-9),
        )
        return odds / (1 + odds)


@lru_cache(maxsize=2**16)
def _row(claim: Claim, entry: Entry) -> Floats:
    row = np.zeros(_WIDTH)
    losses = [claim.loss(entry.labels, verdict) for verdict in entry.verdicts or [None]]
    if entry.rate:
        size = max(losses)
        row[ESTIMATED] = size * (1 - entry.rate) / entry.rate
        row[AUDITS], row[LOST] = bool(entry.verdicts), size == 1
        row[COSTS] = audit_bound.audit_cost(entry.rate, size)
    elif entry.verdicts:
        row[RECOVERED] = min(losses)
    else:
        row[UNSEEN], row[CREDIT] = 1, claim.limit.concerns(entry.labels)
    return row


@dataclass(kw_only=True)
class Proof:
    """The claims of one period, and the totals of the prefix that is proven."""

    claims: list[Claim]
    confidence: float
    entries: Counter[Entry] = field(default_factory=Counter)
    found: Counter[Labels] = field(default_factory=Counter)
    """The verdicts on texts that people have read, by audit or by ordinary review."""
    lowest_rate: float = 1
    """Of every coin that may have been flipped."""
    proven_rate: float = 1
    """The same, when the prefix last grew. Later coins take nothing from what it proves."""

    @property
    def covered(self) -> int:
        """How many texts of the prefix nobody has seen."""
        return sum(n for entry, n in self.entries.items() if not entry.rate and not entry.verdicts)

    def delta(self, claim: Claim) -> float:
        return claim.part * (1 - self.confidence)

    def log_wealth(self, claim: Claim, tally: Floats, rate: Floats | float = 1) -> Floats:
        """Before any unseen loss. `rate` is that of further coins."""
        prior = audit_bound.log_prior(claim.stake, growing=claim.growing)
        alive = audit_bound.is_affordable(np.minimum(rate, self.lowest_rate))
        return np.where(alive, prior - tally[..., COSTS], -np.inf)

    def holds(self, claim: Claim, tally: Floats, found: Floats | float) -> np.ndarray:
        wealth = self.log_wealth(claim, tally)
        return audit_bound.rules_out(claim.allowed(tally, found), wealth, self.delta(claim))

    def bound(self, claim: Claim, found: Mapping[Labels, int]) -> float:
        """The lowest limit that is proven for the prefix, given the verdicts up to its end."""
        if not audit_bound.is_affordable(self.proven_rate).any():
            return 1
        tally = claim.tally(self.entries)
        wealth = replace(self, lowest_rate=self.proven_rate).log_wealth(claim, tally)
        losses = audit_bound.upper_bound(wealth, self.delta(claim))
        return float(claim.rate_at(losses, tally, claim.found(found)))

    def advance(self, window: Sequence[Entry], later: Sequence[tuple[int, Labels]] = ()) -> int:
        """Take in as many of the next proposals as can be proven, and return their number.

        `later` has the verdicts on texts that came after some proposal of the window was accepted,
        each with the number of proposals that must be taken in before it counts.
        """
        if not window:
            return 0
        kinds = {entry: number for number, entry in enumerate(dict.fromkeys(window))}
        kind = np.array([kinds[entry] for entry in window])
        # A prefix is at its best just before an audit.
        is_audit = np.array([entry.rate > 0 for entry in kinds])[kind]
        ends = np.append(np.flatnonzero(is_audit[1:]) + 1, len(window))
        proven = np.ones(len(ends), bool)
        for claim in self.claims:
            rows = np.array([_row(claim, entry) for entry in kinds])
            stretches = np.add.reduceat(rows[kind], np.append(0, ends[:-1]))
            tallies = claim.tally(self.entries) + stretches.cumsum(axis=0)
            needs = np.sort([count for count, verdict in later if claim.limit.concerns(verdict)])
            too_late = len(needs) - np.searchsorted(needs, ends, side="right")
            proven &= self.holds(claim, tallies, claim.found(self.found) - too_late.astype(float))
        count = int(ends[proven].max(initial=0))
        self.take_in(window[:count])
        return count

    def take_in(self, entries: Sequence[Entry]) -> None:
        self.entries.update(entries)
        if entries:
            self.proven_rate = self.lowest_rate

    def with_limits(self, limits: Iterable[Limit]) -> "Proof":
        """The same totals, for other shares of some of the same limits."""
        shares = {limit.subject: limit for limit in limits}
        kept = [x for x in self.claims if x.limit.subject in shares]
        return replace(self, claims=[replace(x, limit=shares[x.limit.subject]) for x in kept])


def part_of_period(number: int) -> float:
    """Each period's part of the chance of a false guarantee. The parts add up to 1."""
    return 0.9 if number == 1 else 0.1 / (number * (number - 1))
