"""Shares of weighted documents, with their intervals, overall and by confidence."""

from typing import NamedTuple

import numpy as np

from harness_plugin.core.arrays import Bools, Floats, Ints
from harness_plugin.metrics.formulas import risk_coverage

Z = 1.96
"""Every interval on the page is a 95% one."""


class Rate(NamedTuple):
    value: float
    low: float
    high: float
    documents: int


class Point(NamedTuple):
    """The documents of one bin: their mean position, and how often they are right."""

    x: float
    rate: Rate


class Cut(NamedTuple):
    """What accepting every answer at or above one confidence would do."""

    confidence: float
    accepted: float
    error: Rate


def rate(hits: Bools, weights: Floats) -> Rate | None:
    """With Wilson's interval, for the sample size that the weights are worth (Kish's)."""
    if not len(hits):
        return None
    value = float(np.average(hits, weights=weights))
    size = weights.sum() ** 2 / (weights**2).sum()
    centre = value + Z**2 / (2 * size)
    radius = Z * np.sqrt(max(value * (1 - value), 0) / size + Z**2 / (4 * size**2))
    low, high = np.array([centre - radius, centre + radius]) / (1 + Z**2 / size)
    return Rate(value, min(max(low, 0), value), max(min(high, 1), value), len(hits))


def by_bin(bins: Ints, x: Floats, right: Bools, weights: Floats) -> list[Point]:
    points = []
    for inside in (bins == number for number in np.unique(bins)):
        if share := rate(right[inside], weights[inside]):
            points.append(Point(float(np.average(x[inside], weights=weights[inside])), share))
    return points


def cuts(confidence: Floats, right: Bools, weights: Floats) -> list[Cut]:
    levels, (shares, _) = np.unique(confidence)[::-1], risk_coverage(confidence, right, weights)
    wanted = np.array([0.1, 0.25, 0.5, 0.75, 0.9, 1]) - 1e-9
    found = []
    for index in np.unique(np.searchsorted(shares, wanted)):
        kept = confidence >= levels[index]
        if error := rate(~right[kept], weights[kept]):
            found.append(Cut(float(levels[index]), float(shares[index]), error))
    return found
