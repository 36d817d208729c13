"""`fit`'s test, on a uniform sample that is looked at once (Learn-then-Test)."""

from dataclasses import dataclass

import numpy as np

from harness_plugin.calibration.risk_control.fallback import FallbackProcedure, binomial_p_values
from harness_plugin.calibration.rules import Rule, Scores
from harness_plugin.core.arrays import Bools, Ints


@dataclass(frozen=True)
class Sample:
    """Uniformly sampled texts whose labels did not teach the model that scored them."""

    scores: Scores
    gold: Bools
    """(texts, labels)."""

    def __len__(self) -> int:
        return len(self.scores)

    def accepted(self, rule: Rule) -> Bools:
        return self.scores.first_accepting([rule]) == 0

    def outcomes(self, rule: Rule, label: str | None) -> tuple[int, int]:
        """The errors and the accepted texts, or the misses and the examples of `label`."""
        examples, losses = self._counts([rule], label)
        return int(losses[0]), int(examples[0])

    def totals(self, procedure: FallbackProcedure) -> tuple[Ints, Ints]:
        """The examples and the losses, each as (limits, rules)."""
        examples, losses = zip(
            *(self._counts(procedure.rules, x.label) for x in procedure.limits.each()), strict=True
        )
        return np.array(examples), np.array(losses)

    def last_passing(self, procedure: FallbackProcedure) -> Rule | None:
        """The most lenient rule that exact binomial tests pass, if any does."""
        shares = np.array([[limit.share] for limit in procedure.limits.each()])
        weakest = binomial_p_values(*self.totals(procedure), shares).max(axis=0)
        last = int(procedure.control_fwer(weakest, 1 - procedure.limits.confidence))
        return procedure.rules[last] if last >= 0 else None

    def _counts(self, rules: list[Rule], label: str | None) -> tuple[Ints, Ints]:
        first, answers = self.scores.first_accepting(rules), self.scores.answers

        def accepted(texts: Bools | slice) -> Ints:
            return np.bincount(first[texts], minlength=len(rules) + 1).cumsum()[:-1]

        if label is None:
            return accepted(slice(None)), accepted((answers & ~self.gold).sum(axis=1) > 0)
        column = self.scores.labels.index(label)
        examples = self.gold[:, column]
        return np.full(len(rules), examples.sum()), accepted(examples & ~answers[:, column])
