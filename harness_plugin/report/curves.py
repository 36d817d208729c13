"""How often answers are right, by bins and by cut-offs of confidence."""

from decimal import ROUND_FLOOR, Decimal
from itertools import count
from typing import NamedTuple

import numpy as np

from harness_plugin.core.arrays import Bools, Floats, Ints
from harness_plugin.metrics.formulas import risk_coverage
from review_queue.rates import Estimate

_FEWEST_DIGITS = 3


class Point(NamedTuple):
    """The documents of one bin: their mean position, and how often they are right."""

    x: float
    right: Estimate


class Cut(NamedTuple):
    """What accepting every answer at or above one confidence would do."""

    confidence: str
    accepted: float
    error: Estimate


def effective_size(weights: Floats) -> float:
    """How many documents of equal weight would tell as much (Kish)."""
    return round(float(weights.sum() ** 2 / (weights**2).sum()), 5) if len(weights) else 0.0


def by_bin(bins: Ints, x: Floats, right: Bools, weights: Floats) -> list[Point]:
    return [
        Point(float(np.average(x[inside], weights=weights[inside])), _share(right, weights, inside))
        for inside in (bins == number for number in np.unique(bins))
    ]


def cuts(confidence: Floats, right: Bools, weights: Floats) -> list[Cut]:
    levels, (shares, _) = np.unique(confidence)[::-1], risk_coverage(confidence, right, weights)
    wanted = np.array([0.1, 0.25, 0.5, 0.75, 0.9, 1]) - 1e-9
    return [
        Cut(
            _written(float(levels[index]), above=float(levels[index + 1 :].max(initial=-1))),
            float(shares[index]),
            _share(~right, weights, confidence >= levels[index]),
        )
        for index in np.unique(np.searchsorted(shares, wanted))
    ]


def _share(hits: Bools, weights: Floats, among: Bools) -> Estimate:
    hits, weights = hits[among], weights[among]
    share = float(np.average(hits, weights=weights))
    return Estimate(int(hits.sum()), len(hits), share, effective_size(weights))


def _written(level: float, *, above: float) -> str:
    """The shortest decimal that accepts the same answers as `level`. The next lower confidence is
    `above`, and a softmax crowds many of them just under 1."""
    exact = Decimal(repr(level))
    steps = (Decimal(1).scaleb(-digits) for digits in count(_FEWEST_DIGITS))
    floors = ((exact / step).to_integral_value(ROUND_FLOOR) * step for step in steps)
    found = next(floor for floor in floors if float(floor) > above)
    return f"{found:.{max(_FEWEST_DIGITS, -int(found.as_tuple().exponent))}f}"
