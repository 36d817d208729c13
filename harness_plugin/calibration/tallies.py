"""What labelled texts say about each rule of a ladder, and about each limit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import bdtr

from harness_plugin.calibration.betting import log_wealth
from harness_plugin.calibration.limits import Limits
from harness_plugin.calibration.rules import Rule, Scores
from harness_plugin.core.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class Tally:
    """Since each rule accepts all that the one before does, two numbers describe a text."""

    limits: Limits
    rules: int
    counted: Ints
    """(limits, texts): from which rule on the text is an example. `rules` means never."""
    lost: Ints
    """(limits, texts): from which rule on that example is an error or a miss."""

    @classmethod
    def of(
        cls,
        scores: Scores,
        gold: Bools,
        rules: Sequence[Rule],
        limits: Limits,
        *,
        unknown: Bools | bool = False,
    ) -> Self:
        """`gold` is (texts, labels). A text whose labels are `unknown` counts as the worst that
        it could turn out to be, so that leaving hard texts undecided never helps a rule."""
        first, never = scores.first_accepting(rules), len(rules)
        counted, lost = [], []
        for label, _ in limits.each():
            if label is None:
                right = gold[np.arange(len(gold)), scores.answer]
                lost.append(np.where(~right | unknown, first, never))
                counted.append(first)
            else:
                column = scores.labels.index(label)
                missed = (gold[:, column] | unknown) & (scores.answer != column)
                lost.append(np.where(missed, first, never))
                counted.append(np.where(gold[:, column], 0, lost[-1]))
        return cls(limits, never, np.array(counted), np.array(lost))

    def where(self, texts: Bools | Ints) -> "Tally":
        return Tally(self.limits, self.rules, self.counted[:, texts], self.lost[:, texts])

    def worst_of(self, other: "Tally") -> "Tally":
        """For each text and rule, whichever of two accounts speaks more against the rule."""
        lost = np.minimum(self.lost, other.lost)
        counted = np.minimum(np.maximum(self.counted, other.counted), lost)
        return Tally(self.limits, self.rules, counted, lost)

    def totals(self, until: Ints | None = None) -> tuple[Ints, Ints]:
        """The examples and the losses, each as (limits, rules). `until` gives for each text the
        first rule for which it is left out."""
        ends = np.full(self.lost.shape[1], self.rules) if until is None else until

        def count(firsts: Ints) -> Ints:
            return np.bincount(firsts, minlength=self.rules + 1).cumsum()[:-1]

        examples, losses = (
            np.array([count(np.minimum(row, ends)) for row in firsts]) - count(ends)
            for firsts in (self.counted, self.lost)
        )
        return examples, losses

    def evidence_once(self) -> Floats:
        """(limits, rules): −log p of exact binomial tests, for a sample that is looked at once."""
        examples, losses = self.totals()
        shares = [[limit.share] for limit in self.limits.each()]
        return -np.log(np.maximum(bdtr(losses, examples, shares), 1e-300))

    def evidence_so_far(self) -> Floats:
        """(limits, rules): the logarithm of the most that a bettor has held, taking the texts in
        their order. It may be looked at any number of times."""
        evidence = []
        for limit, counted, lost in zip(self.limits.each(), self.counted, self.lost, strict=True):
            # Wealth only rises between two losses, so it is worked out just before each.
            stretch = np.cumsum(lost < self.rules)
            examples, losses = (self._running(stretch, firsts) for firsts in (counted, lost))
            evidence.append(log_wealth(examples, losses, limit.share).max(axis=0))
        return np.array(evidence)

    def _running(self, stretch: Ints, firsts: Ints) -> Ints:
        """(stretches, rules): the count at the end of each stretch of texts."""
        shape = (stretch.max(initial=0) + 1, self.rules + 1)
        counts = np.bincount(stretch * shape[1] + firsts, minlength=shape[0] * shape[1])
        return counts.reshape(shape).cumsum(axis=0).cumsum(axis=1)[:, :-1]
