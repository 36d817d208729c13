"""A sequence of rules from strict to lenient, laid out before any test label is seen.

The rules are tested in order, each at the share of the error budget that reaches it. A rule that
passes hands its share on to the next, and one that fails loses it. The budget enters at a few
starts, so that one unlucky rule does not end the tests. This is Wiens's fallback procedure: the
chance of passing any rule that breaks a limit is at most the budget.
"""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betainc

from harness_plugin.calibration.limits import Limits
from harness_plugin.calibration.rules import Rule, Scores
from harness_plugin.core.arrays import Floats, Ints
from harness_plugin.methods import Parameters
from review_queue.contract.limits import Limit

_COVERAGES = np.linspace(0.02, 0.99, 98)
"""Each rule accepts a hundredth more of the texts than the one before."""
_STARTS = {1 / 5: 0.03, 1 / 2: 0.12, 1: 0.8}
"""The budget's shares, by what a start accepts beside the rule that is likeliest to pass. The
rest goes to a lenient start, for a model whose most confident answers are not its best."""
_UNPLANNED_STARTS = {0.1: 0.1, 0.2: 0.25, 0.4: 0.55}
"""Where the probabilities cannot be trusted: the shares by what a start accepts of all texts."""
_USUAL_TEST = 1000
"""The number of test labels for which the rules are laid out."""
_MARGIN = 2.6
"""About how many standard errors a rate must lie below its limit to be proven."""


def binomial_p_values(examples: ArrayLike, losses: ArrayLike, limit: ArrayLike) -> Floats:
    """Of the exact test that the rate is below the limit. Expected counts need not be whole."""
    kept = np.maximum(np.subtract(examples, losses), 1e-9)
    return np.maximum(betainc(kept, np.add(losses, 1), np.subtract(1, limit)), 1e-300)


class FallbackProcedure(Parameters):
    limits: Limits
    rules: list[Rule]
    starts: dict[int, float]
    """By rule, the share of the budget that enters there."""
    accepted: list[float]
    """The share of texts that each rule accepts."""

    @classmethod
    def lay_out(cls, scores: Scores, limits: Limits) -> Self:
        """From the scores of typical texts, and no labels. A poor layout costs power only."""
        rules = _rules(scores, limits.each())
        first = scores.first_accepting(rules)

        def up_to_each_rule(values: Floats) -> Floats:
            return np.bincount(first, values, len(rules) + 1).cumsum()[:-1] / len(scores)

        accepted = up_to_each_rule(np.ones(len(scores)))
        losses = np.array([up_to_each_rule(scores.doubt(x.label)) for x in limits.each()])
        examples = np.array(
            [
                accepted if label is None else np.full(len(rules), _rate_of(label, scores))
                for label, *_ in limits.each()
            ]
        )
        starts = {0: 1.0}  # Misses only grow from rule to rule, so a later start gains nothing.
        if limits.max_error is not None:
            likeliest = _likeliest(examples, losses, limits) if scores.calibrated else None
            if likeliest is None:
                starts = _starts(accepted, accepted[-1], _UNPLANNED_STARTS)
            else:
                starts = _starts(accepted, accepted[likeliest], _STARTS)
        return cls(limits=limits, rules=rules, starts=starts, accepted=accepted.tolist())

    def control_fwer(self, p_values: Floats, budget: float) -> Ints:
        """The last rule that passes, or −1. The last axis has each rule's highest p-value."""
        last = np.full(p_values.shape[:-1], -1)
        level = np.zeros(last.shape)
        starts = sorted(self.starts)
        for start, end in zip(starts, [*starts[1:], len(self.rules)], strict=True):
            level = level + budget * self.starts[start]
            passes = p_values[..., start:end] <= level[..., None]
            passed = np.logical_and.accumulate(passes, axis=-1).sum(axis=-1)
            last = np.where(passed > 0, start + passed - 1, last)
            level = level * (passed == end - start)
        return last


def _rate_of(label: str, scores: Scores) -> float:
    won = scores.answers[:, scores.labels.index(label)]
    return max(float(np.where(won, scores.confidence, scores.chances[label]).mean()), 1e-9)


def _rules(scores: Scores, limits: list[Limit]) -> list[Rule]:
    """Loosen all cutoffs together, so that each limit is expected to run out at the same rule."""
    everything = Rule(cutoffs={x.label: 1 for x in limits if x.label is not None})
    free = np.flatnonzero(~scores.forced)
    if not len(free):
        return [everything]
    doubts = [scores.doubt(limit.label)[free] for limit in limits]
    strains = doubts
    if len(limits) > 1:
        strains = [_strain(limit, scores, free) for limit in limits]
    overall = np.max(strains, axis=0)
    levels = np.quantile(overall, _COVERAGES, method="inverted_cdf")
    levels = np.unique(levels[levels < overall.max()])
    threshold, cutoffs = np.zeros(len(levels)), {}
    for limit, doubt, strain in zip(limits, doubts, strains, strict=True):
        order = np.lexsort((doubt, strain))
        last = order[np.searchsorted(strain[order], levels, side="right") - 1]
        if limit.label is None:
            threshold = np.minimum.accumulate(scores.confidence[free][last])
        else:
            cutoffs[limit.label] = np.maximum.accumulate(doubt[last])
    rules = [
        Rule(threshold=lowest, cutoffs={label: values[step] for label, values in cutoffs.items()})
        for step, lowest in enumerate(threshold)
    ]
    return [*rules, everything]


def _strain(limit: Limit, scores: Scores, free: Ints) -> Floats:
    """For each text: if it were accepted with all that are less doubtful, the expected rate as a
    share of the highest rate that can be proven."""
    distinct, place = np.unique(scores.doubt(limit.label)[free], return_inverse=True)
    mass = np.bincount(place) / len(scores)
    if limit.label is None:
        rate, examples = (mass * distinct).cumsum() / mass.cumsum(), mass.sum()
    else:
        examples = _rate_of(limit.label, scores)
        rate = (mass * distinct).cumsum() / examples
    error = np.sqrt(limit.share * (1 - limit.share) / (_USUAL_TEST * examples))
    return rate[place] / max(limit.share - _MARGIN * error, limit.share / 4)


def _likeliest(examples: Floats, losses: Floats, limits: Limits) -> int | None:
    """The rule whose weakest limit is expected to get the lowest p-value from the usual test."""
    rows = zip(_USUAL_TEST * examples, _USUAL_TEST * losses, limits.each(), strict=True)
    p_values = np.max([binomial_p_values(count, lost, x.share) for count, lost, x in rows], axis=0)
    return int(p_values.argmin()) if p_values.min() < 1 / np.e else None


def _starts(accepted: Floats, unit: float, shares: dict[float, float]) -> dict[int, float]:
    wanted = [(ratio * unit, share) for ratio, share in shares.items()]
    main = wanted[-1][0]
    lenient = (min(2 * main, (main + accepted[-1]) / 2), 1 - sum(shares.values()))
    starts: dict[int, float] = {}
    for coverage, share in (*wanted, lenient):
        rule = int(np.abs(accepted - coverage).argmin())
        starts[rule] = starts.get(rule, 0) + share
    return starts
