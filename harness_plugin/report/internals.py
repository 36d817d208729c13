"""What the hints and the layers say about right and wrong answers.

Both are measured on the model's own first answer, so "right" here is that answer's, whichever
method then routes.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from harness_plugin.calibration.cross_fitting import first_is_right
from harness_plugin.core.arrays import Floats, Ints
from harness_plugin.core.batch import first_answer
from harness_plugin.core.trajectory_features import FEATURES
from harness_plugin.methods.calidist import instability
from harness_plugin.report.curves import Point, by_bin
from harness_plugin.report.part import Part

_ALWAYS_SHOWN = FEATURES.index("direction to final")


class Instability(NamedTuple):
    """One of CaliDist's two measures: all its values, and the accuracy in each fifth of them."""

    values: Floats
    points: list[Point]


class Trajectory(NamedTuple):
    feature: str
    first: Floats
    second: Floats
    gap: Floats
    """(layers,) the second mean less the first, in standard deviations."""


@dataclass(frozen=True)
class Trajectories:
    groups: tuple[str, str]
    counts: tuple[int, int]
    features: list[Trajectory]


def instabilities(part: Part) -> list[Instability]:
    """μ and δ, or nothing where no hints were asked."""
    everywhere = [x for p in part.predictions if p.evidence and (x := instability(p.evidence))]
    if not everywhere:
        return []
    rows = [
        (*measures, bool(first_is_right(p)), weight)
        for p, weight in zip(part.labelled, part.weights, strict=True)
        if p.evidence and (measures := instability(p.evidence))
    ]
    *labelled, right, weights = np.array(rows).reshape(-1, 4).T
    return [
        Instability(values, by_bin(_fifths(x), x, right > 0, weights) if rows else [])
        for values, x in zip(np.array(everywhere).T, labelled, strict=True)
    ]


def _fifths(values: Floats) -> Ints:
    """Zero has a bin of its own, since most answers of a steady model never flip."""
    above = values[values > 0]
    edges = np.quantile(above if len(above) else 0, [0.2, 0.4, 0.6, 0.8], method="inverted_cdf")
    return np.searchsorted([0, *edges], values)


def trajectories(part: Part) -> Trajectories | None:
    """Right against wrong answers, or without gold labels the more against the less confident."""
    pairs = zip(part.labelled, part.weights, strict=True)
    rows = [
        (p, weight, p.evidence.features)
        for p, weight in (pairs if part.labelled else ((p, 1.0) for p in part.predictions))
        if p.evidence and p.evidence.features is not None and first_answer(p.evidence)
    ]
    if len({features.shape for *_, features in rows}) != 1:
        return None
    if part.labelled:
        groups = ("right", "wrong")
        second = np.array([not first_is_right(p) for p, *_ in rows])
    else:
        groups = ("more confident half", "less confident half")
        confidence = np.array([p.confidence for p, *_ in rows])
        second = confidence < np.median(confidence)
    if second.all() or not second.any():
        return None
    weights = np.array([weight for _, weight, _ in rows])
    features = np.array([features for *_, features in rows], np.float32)
    one, other = (np.average(features[x], axis=0, weights=weights[x]) for x in (~second, second))
    # Below this spread a feature is a constant, such as the last cumulative share, plus rounding.
    spread = features.std(axis=0)
    gap = np.where(spread > 1e-3, (other - one) / np.maximum(spread, 1e-3), 0)
    widest = [i for i in np.argsort(-np.abs(gap).max(axis=0), kind="stable") if i != _ALWAYS_SHOWN]
    return Trajectories(
        groups,
        (int((~second).sum()), int(second.sum())),
        [
            Trajectory(FEATURES[i], one[:, i], other[:, i], gap[:, i])
            for i in [_ALWAYS_SHOWN, *widest[:3]]
        ],
    )
