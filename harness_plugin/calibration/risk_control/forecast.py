"""What more labels would bring `fit`'s test. It guides advice, and no guarantee rests on it."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from harness_plugin.calibration.limits import Limits
from harness_plugin.calibration.risk_control.fallback import FallbackProcedure, binomial_p_values
from harness_plugin.calibration.risk_control.fixed_sample import Sample
from harness_plugin.core.arrays import Floats
from review_queue.contract.limits import Limit

_MOST_LABELS = 20_000
"""A limit that needs more test labels than this is called out of reach."""
_MORE = np.geomspace(10, _MOST_LABELS, 30).round()
_WORTH_PROVING = 0.05
"""A guarantee that accepts less than this share of the texts is of no use."""
_CAUTION = 0.25
"""In standard errors. The rule that looks best was partly lucky, so rates are set higher."""
_VAGUE = 3
"""No number is given where one standard error of the test's rates would multiply it by more."""
_FEW = 50
"""Fewer labels than this are one sitting's work, and need not be told apart."""
_SHARES = (0.005, 0.01, 0.02, 0.03, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5)
_USEFUL = (1000, 0.25)
"""A limit is suggested only where so many more labels would accept this share of the texts."""


class Forecast:
    """Its arrays are (limits, rules)."""

    def __init__(self, test: Sample, limits: Limits) -> None:
        self._procedure = procedure = FallbackProcedure.lay_out(test.scores, limits)
        self._examples, self._losses = examples, losses = test.totals(procedure)
        self._shares = np.array([[limit.share] for limit in limits.each()])
        self._is_miss = np.array([[limit.label is not None] for limit in limits.each()])
        accepted = np.array(procedure.accepted)
        self._per_text = np.where(self._is_miss, (examples + 0.5) / (len(test) + 1), accepted)
        # Without up to half a loss more, a few labels with none would promise too much.
        more = np.where(self._is_miss, 0.5 * accepted, 0.5)
        raised = (losses + more) / (examples + 1 / self._shares)
        self._rate = np.clip(losses / np.maximum(examples, 1e-9), raised + 1e-9, 1 - 1e-9)

    def accepted(self, more: ArrayLike, *, caution: float = _CAUTION) -> Floats:
        """The share of texts accepted under a guarantee after each number of further labels."""
        # Luck may also have hidden a rare label's examples so far.
        hidden = self._is_miss * max(-caution, 0) / np.sqrt(self._examples + 0.5)
        examples = np.asarray(more)[:, None, None] * self._per_text * (1 + hidden)
        error = np.sqrt(self._rate * (1 - self._rate) / (self._examples + 1))
        losses = examples * np.clip(self._rate + caution * error, 0, 1)
        p_values = binomial_p_values(self._examples + examples, self._losses + losses, self._shares)
        last = self._procedure.control_fwer(
            p_values.max(axis=1), 1 - self._procedure.limits.confidence
        )
        return np.array([*self._procedure.accepted, 0.0])[last]

    def labels_needed(self) -> int | None:
        """About how many more labels a guarantee takes, where that can be told."""
        expected, unlucky = (_MORE[self.accepted(_MORE, caution=_CAUTION + x) > 0] for x in (0, 1))
        if len(expected) and len(unlucky) and unlucky[0] <= _VAGUE * max(expected[0], _FEW):
            return int(expected[0])
        return None

    def out_of_reach(self) -> bool:
        """Whether no useful rule would be proven even with many labels and much luck."""
        return bool(self.accepted([_MOST_LABELS], caution=-2)[0] < _WORTH_PROVING)


def within_reach(test: Sample, limits: Limits) -> Iterator[tuple[Limit, float]]:
    """For the limits that cost most, the nearest looser one that is useful, and what it accepts."""

    def accepted(limit: Limit) -> float:
        alone = Limits.just(limit).model_copy(update={"confidence": limits.confidence})
        return float(Forecast(test, alone).accepted([_USEFUL[0]])[0])

    own = {limit: accepted(limit) for limit in limits.each()}
    for limit in [x for x in own if own[x] < _USEFUL[1]] or [min(own, key=own.__getitem__)]:
        for looser in (limit._replace(share=x) for x in _SHARES if x > limit.share):
            if (share := accepted(looser)) >= _USEFUL[1]:
                yield looser, share
                break
