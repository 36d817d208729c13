"""What more test labels are expected to bring. It guides advice, and no guarantee rests on it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betainc

from harness_plugin.calibration.betting import log_wealth
from harness_plugin.calibration.ladder import Ladder
from harness_plugin.core.arrays import Floats, Ints

MOST_LABELS = 20_000
"""A limit that needs more test labels than this is called out of reach."""
_MORE = np.geomspace(10, MOST_LABELS, 30).round()
_WORTH_PROVING = 0.05
"""A guarantee that accepts less than this share of the texts is of no use."""
_CAUTION = 0.25
"""In standard errors. The rule that looks best was partly lucky, so rates are set higher."""
_VAGUE = 3
"""No number is given where one standard error of the test's rates would multiply it by more."""
_FEW = 50
"""Fewer labels than this are one sitting's work, and need not be told apart."""
_HORIZON = 2000
_UNFOCUSED = 0.8
"""Where a focus would keep this share of the texts, a sample of all serves better: it also shows
the misses, and what other limits would cost."""

Test = Callable[[ArrayLike, ArrayLike, float], Floats]


def binomial_evidence(examples: ArrayLike, losses: ArrayLike, limit: float) -> Floats:
    """−log p of the binomial test, for expected counts that need not be whole numbers."""
    kept = np.maximum(np.subtract(examples, losses), 1e-9)
    return -np.log(np.maximum(betainc(kept, np.add(losses, 1), 1 - limit), 1e-300))


@dataclass(frozen=True)
class Forecast:
    ladder: Ladder
    budget: float
    texts: int
    """The test labels so far."""
    examples: Ints
    """(limits, rules) among them."""
    losses: Ints
    trust: float
    """For how many test labels the model's own probabilities count."""
    test: Test = log_wealth
    focus: int | None = None
    """The rule beyond which no text is asked for."""

    def evidence(self, more: ArrayLike, *, caution: float | Floats = _CAUTION) -> Floats:
        """(limits, len(more), rules): as expected after each number of further labels."""
        per_text, rate, error = self._estimates
        added = np.asarray(more, np.float64)[:, None]
        # Luck may also have hidden a rare label's examples so far.
        is_miss = np.array([[x.label is not None] for x in self.ladder.limits.each()])
        per_text = per_text * (1 + is_miss * np.maximum(-caution, 0) / np.sqrt(self.examples + 0.5))
        rate, evidence = np.clip(rate + caution * error, 0, 1), []
        for row, limit in enumerate(self.ladder.limits.each()):
            examples = added * per_text[row]
            losses = examples * rate[row]
            totals = self.examples[row] + examples, self.losses[row] + losses
            evidence.append(self.test(*totals, limit.share))
        return np.array(evidence)

    def accepted(self, more: ArrayLike, *, caution: float | Floats = _CAUTION) -> Floats:
        """The share of texts accepted under a guarantee after each number of further labels."""
        weakest = self.evidence(more, caution=caution).min(axis=0)
        return self.ladder.share_at(self.ladder.climb(weakest, self.budget))

    def labels_needed(self) -> int | None:
        """About how many more labels the first guarantee takes, where that can be told."""
        _, rate, error = self._estimates
        # The model's own probabilities do not know its blind spots, so they lend no certainty.
        doubt = np.sqrt(rate * (1 - rate) / (self.examples + 1)) / error
        expected, unlucky = self._first(_CAUTION), self._first(_CAUTION + doubt)
        if expected is None or unlucky is None:
            return None
        return expected if unlucky <= _VAGUE * max(expected, _FEW) else None

    def fewest_labels(self) -> int | None:
        """How many more labels the first guarantee takes with some luck."""
        return self._first(-1)

    def out_of_reach(self) -> bool:
        """Whether no useful rule would be proven even with many labels and much luck."""
        return bool(self.accepted([MOST_LABELS], caution=-2)[0] < _WORTH_PROVING)

    def examples_per_text(self, label: str) -> float:
        """About what share of the texts have a label with a miss limit."""
        row = [limit.label for limit in self.ladder.limits.each()].index(label)
        return float(self._estimates[0][row, -1])

    def focused(self) -> "Forecast":
        """With an error limit alone, a text tells nothing about rules that do not accept it. So
        labels are spent only as far as a rule could be proven, with many more and some luck."""
        if self.ladder.limits.max_miss:
            return self
        evidence = self.evidence([max(_HORIZON, 2 * self.texts)], caution=-1)[0, 0]
        within = np.flatnonzero(evidence >= min(-np.log(self.budget), evidence.max()))
        accepted = np.array(self.ladder.accepted)
        focus = max(within[-1], np.searchsorted(accepted, 2 * _WORTH_PROVING))
        return (
            self
            if accepted[min(focus, len(accepted) - 1)] >= _UNFOCUSED * accepted[-1]
            else replace(self, focus=int(focus))
        )

    def _first(self, caution: float | Floats) -> int | None:
        enough = _MORE[self.accepted(_MORE, caution=caution) > 0]
        return int(enough[0]) if len(enough) else None

    @cached_property
    def _estimates(self) -> tuple[Floats, Floats, Floats]:
        """(limits, rules) each: the examples in a text, their rate of loss, its standard error."""
        ladder, limits = self.ladder, self.ladder.limits.each()
        shares = np.array([[limit.share] for limit in limits])
        examples = self.examples + self.trust * np.array(ladder.examples)
        losses = self.losses + self.trust * np.array(ladder.losses)
        accepted = np.array(ladder.accepted)
        is_error = np.array([[limit.label is None] for limit in limits])
        asked = 1 if self.focus is None else np.maximum(accepted, accepted[self.focus])
        per_text = np.where(
            is_error, accepted / asked, (examples + 0.5) / (self.texts + self.trust + 1)
        )
        # Without up to half a loss more, a few labels with none would promise too much.
        raised = (losses + np.where(is_error, 0.5, 0.5 * accepted)) / (examples + 1 / shares)
        rate = np.clip(losses / np.maximum(examples, 1e-9), raised + 1e-9, 1 - 1e-9)
        return per_text, rate, np.sqrt(rate * (1 - rate) / (examples + 1))
