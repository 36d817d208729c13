"""A threshold with a guaranteed error rate: Learn-then-Test with exact binomial tests.

Thresholds are tested from strict to lenient, and testing stops at the first that fails. As the
sequence is fixed before the test labels are looked at, the chance of passing any threshold whose
true error rate is above the limit is at most 1 − confidence, however many are tested.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.stats import betabinom, binom

from harness_plugin.calibration.calibrator import Guarantee
from harness_plugin.core.arrays import Bools, Floats

_COVERAGES = np.linspace(0.02, 0.99, 98)
_SAMPLE_SIZES = np.unique(np.geomspace(1, 1e6, 500).astype(int))
_BAD_LUCK = 0.7
"""Standard deviations of extra errors to plan for, so that about three samples in four pass."""
_LEAST_GROWTH = 1.25
"""A sample that has just failed would likely fail again with only a few labels more."""


@dataclass(frozen=True)
class Outcomes:
    """Labelled answers. One that no threshold may accept has the confidence −1."""

    confidence: Floats
    wrong: Bools
    weights: Floats

    def accepted(self, thresholds: Floats) -> tuple[Floats, Floats, Floats]:
        """At each threshold: the share accepted, its effective size, and the errors in that."""
        weights = (self.confidence >= thresholds[:, None]) * self.weights
        total = weights.sum(axis=1)
        unit = total / np.maximum((weights**2).sum(axis=1), 1e-300)
        return total / max(self.weights.sum(), 1e-300), total * unit, weights @ self.wrong * unit


def find_threshold(
    planning: Outcomes, test: Outcomes, max_error: float, confidence: float
) -> Guarantee | None:
    """`test` must be a uniform sample, with weights of 1, that took no part in fitting.
    `planning` only lays out the sequence: a bias in it costs power, never validity."""
    thresholds = _thresholds(planning)
    thresholds = thresholds[_start(planning, thresholds, len(test.wrong), max_error, confidence) :]
    _, accepted, errors = test.accepted(thresholds)
    passed = binom.cdf(errors, accepted, max_error) <= 1 - confidence
    last = int(np.logical_and.accumulate(passed).sum()) - 1
    if last < 0:
        return None
    return Guarantee(
        threshold=thresholds[last],
        max_error=max_error,
        confidence=confidence,
        tested=len(test.wrong),
        accepted=int(accepted[last]),
        errors=int(errors[last]),
    )


def labels_needed(
    planning: Outcomes, test: Outcomes, max_error: float, confidence: float
) -> int | None:
    """About how large `test` would have to be, if errors stay as frequent as they have been.
    None where they are too frequent at every threshold."""
    thresholds = _thresholds(planning)
    (share, size, errors), (test_share, test_size, test_errors) = (
        outcomes.accepted(thresholds) for outcomes in (planning, test)
    )
    if len(test.wrong) >= 50:
        share = test_share
    elif not len(planning.wrong):
        share = np.ones(len(thresholds))
    # Without this prior, a few labels without an error would promise too much.
    rate = (errors + test_errors + 0.5) / (size + test_size + 1 / max_error)
    accepted = np.floor(share[:, None] * _SAMPLE_SIZES)
    # The best-looking threshold was partly lucky, and the next sample may be less so.
    doubt = np.sqrt(rate / (size + test_size + 1 / max_error))
    expected = np.minimum(rate + doubt / 2, (rate + max_error) / 2)[:, None] * accepted
    passes = (
        binom.cdf(expected + _BAD_LUCK * np.sqrt(expected), accepted, max_error) <= 1 - confidence
    )
    # A threshold that accepts next to nothing says too little to plan on.
    seen = size + test_size >= min(1 / max_error, (size + test_size).max())
    enough = _SAMPLE_SIZES[passes[seen & (rate < max_error)].any(axis=0)]
    return max(int(enough[0]), math.ceil(_LEAST_GROWTH * len(test.wrong))) if len(enough) else None


def _thresholds(planning: Outcomes) -> Floats:
    """Falling, at every hundredth of the coverage, and last 0."""
    if not len(planning.wrong):
        return np.zeros(1)
    quantiles = np.quantile(
        planning.confidence, 1 - _COVERAGES, weights=planning.weights, method="inverted_cdf"
    )
    return np.unique(np.append(quantiles, 0).clip(0))[::-1]


def _start(
    planning: Outcomes, thresholds: Floats, tested: int, max_error: float, confidence: float
) -> int:
    """The threshold most likely to pass. The strictest ones accept too few labels to prove
    anything, and a sequence that began there would end there."""
    share, size, errors = planning.accepted(thresholds)
    accepted = np.round(share * tested)
    allowed = binom.ppf(1 - confidence, accepted, max_error) - 1
    chance = betabinom.cdf(allowed, accepted, errors + 0.5, np.maximum(size - errors, 0) + 0.5)
    chance = np.nan_to_num(chance)
    return int(chance.argmax()) if chance.any() else len(thresholds) - 1
