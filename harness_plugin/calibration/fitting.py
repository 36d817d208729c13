"""What `secondlook fit` does for one pool: fit, measure on held-out labels, find a threshold."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Literal

import numpy as np

from harness_plugin.calibration import cross_fitting, guarantee
from harness_plugin.calibration.answering import Plan, answer
from harness_plugin.calibration.calibrator import Fit
from harness_plugin.calibration.cross_fitting import Fitted
from harness_plugin.calibration.merging import Label
from harness_plugin.calibration.routing import forced_review, routing_method
from harness_plugin.calibration.sampling import capped
from harness_plugin.core.keyed_random import keyed_random
from harness_plugin.core.pool import Pool
from harness_plugin.core.records import Prediction
from harness_plugin.methods import LeftOut, Method
from harness_plugin.methods.registry import METHOD_CLASSES
from harness_plugin.metrics import Figures, figures


@dataclass(frozen=True)
class Goal:
    max_error: float | None = None
    confidence: float = 0.95
    calidist_scale: Literal["robust", "minmax"] = "robust"


@dataclass(frozen=True)
class Learned:
    fit: Fit
    before: Figures
    """Of the method that routes without labels."""
    after: Figures | None
    """Of the one that routes now, each label scored by a fit that did not see it. None where
    there were too few labels to learn from."""
    more_labels: int | None = None
    """Where no threshold was found, about how many more uniform labels could give one."""


@dataclass(frozen=True)
class Attempt:
    """One fit, and what it rests on."""

    fit: Fit
    held_out: list[Prediction]
    """An answer for each label, in their order, by a fit that did not see that label."""
    more_labels: int | None = None
    """Where no threshold was found, about how many more uniform labels could give one."""


def learn(pool: Pool, labels: Sequence[Label], goal: Goal) -> Learned:
    unfitted = cross_fitting.prepare(pool, METHOD_CLASSES).methods
    before = _answers(labels, pool, [unfitted], routing_method(unfitted, pool.route_by))
    attempt = guaranteed_fit(pool, labels, goal) if goal.max_error is not None else None
    more_labels = attempt.more_labels if attempt else None
    if attempt is None or attempt.fit.guarantee is None:
        # With no promise to keep, all labels are spent on the fit.
        attempt = _fit(pool, labels, goal)
    weights = [label.weight for label in labels]
    after = figures(attempt.held_out, weights=weights) if attempt.fit.labelled else None
    return Learned(attempt.fit, figures(before, weights=weights), after, more_labels)


def guaranteed_fit(pool: Pool, labels: Sequence[Label], goal: Goal) -> Attempt:
    """Reserve some uniform labels, fit on the rest, and test thresholds on the reserved ones.
    The fit has no guarantee where none passed."""
    assert goal.max_error is not None
    share = _share_reserved(labels)
    is_reserved = [
        x.uniform and keyed_random("reserved", x.prediction.task, x.prediction.id) < share
        for x in labels
    ]
    reserved = list(compress(labels, is_reserved))
    rest = [label for label, held in zip(labels, is_reserved, strict=True) if not held]
    attempt = _fit(pool.without((x.prediction, x.surveyed) for x in reserved), rest, goal)
    fit = attempt.fit
    tested = _answers(reserved, pool, [fit.methods], fit.route_by)
    from_rest, from_reserved = iter(attempt.held_out), iter(tested)
    held_out = [next(from_reserved if held else from_rest) for held in is_reserved]

    weights = [x.weight / (1 - share) if x.uniform else x.weight for x in rest]
    planning = _outcomes(attempt.held_out, weights, fit.route_by)
    test = _outcomes(tested, [1] * len(tested), fit.route_by)
    if found := guarantee.find_threshold(planning, test, goal.max_error, goal.confidence):
        return Attempt(fit.model_copy(update={"guarantee": found}), held_out)
    needed = guarantee.labels_needed(planning, test, goal.max_error, goal.confidence)
    more_labels = None if needed is None else round((needed - len(reserved)) / share)
    return Attempt(fit, held_out, more_labels)


def _share_reserved(labels: Sequence[Label]) -> float:
    """Of the uniform labels. It depends on their number only, never on what they say."""
    uniform = sum(label.uniform for label in labels)
    return 0.5 if uniform > len(labels) / 2 else 0.75


def _fit(pool: Pool, labels: Sequence[Label], goal: Goal) -> Attempt:
    ready = cross_fitting.prepare(pool, METHOD_CLASSES)
    names = [name for name in METHOD_CLASSES if name not in ready.left_out]
    usable = [label for label in labels if cross_fitting.can_teach(label.prediction)]
    weights = capped(np.array([label.weight for label in usable], np.float64))
    training = None
    try:
        documents = [label.prediction for label in usable]
        training = cross_fitting.training_set(pool, documents, weights, goal.calidist_scale)
        learned = cross_fitting.fit_methods(training, names)
    except LeftOut as reason:
        learned = Fitted(left_out=dict.fromkeys(names, str(reason)))
    found = ready.methods | learned.methods
    methods = {name: found[name] for name in METHOD_CLASSES if name in found}
    route_by = routing_method(methods, pool.route_by)
    fit = Fit(
        sources=pool.sources,
        group=pool.group,
        labels=list(pool.labels.classes) if pool.labels.classes else None,
        ragged=pool.labels.ragged,
        labelled=len(training.batch) if training else 0,
        route_by=route_by,
        left_out={
            x: why for x, why in (learned.left_out | ready.left_out).items() if x not in found
        },
        methods=methods,
    )
    folds = [methods]
    if training and route_by:
        folds = [fitted.methods for fitted in cross_fitting.cross_fit(training, [route_by])]
    return Attempt(fit, _answers(labels, pool, folds, route_by))


def _answers(
    labels: Sequence[Label], pool: Pool, folds: list[dict[str, Method]], route_by: str | None
) -> list[Prediction]:
    """Of the one method that routes."""
    folds = [{name: x for name, x in methods.items() if name == route_by} for methods in folds]
    plans = dict.fromkeys(pool.sources, Plan(pool.labels.classes, folds, route_by))
    return list(answer((label.prediction for label in labels), plans))


def _outcomes(
    predictions: Sequence[Prediction], weights: Sequence[float], route_by: str | None
) -> guarantee.Outcomes:
    return guarantee.Outcomes(
        confidence=np.array(
            [-1 if forced_review(p, route_by) else p.confidence for p in predictions]
        ),
        wrong=np.array([p.label not in (p.gold or ()) for p in predictions], bool),
        weights=np.array(weights, np.float64),
    )
