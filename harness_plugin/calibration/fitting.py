"""What `secondlook fit` does for one pool: fit, measure on held-out labels, find a threshold."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from harness_plugin.calibration import cross_fitting, guarantee
from harness_plugin.calibration.answering import fill
from harness_plugin.calibration.calibrator import Fit, Guarantee
from harness_plugin.calibration.cross_fitting import Fitted
from harness_plugin.calibration.merging import Label
from harness_plugin.calibration.routing import forced_review, routing_method
from harness_plugin.calibration.sampling import capped
from harness_plugin.core.batch import Batch
from harness_plugin.core.keyed_random import keyed_random
from harness_plugin.core.pool import Pool
from harness_plugin.methods import LeftOut, Method, Training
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


@dataclass
class _Attempt:
    pool: Pool
    fitted: Fitted
    training: Training | None
    route_by: str | None


def learn(pool: Pool, labels: Sequence[Label], goal: Goal) -> Learned:
    """The labels' predictions are overwritten with held-out answers."""
    unfitted = cross_fitting.prepare(pool, METHOD_CLASSES).methods
    _answer(labels, pool, unfitted, routing_method(unfitted, pool.route_by))
    before = _figures(labels)
    fit, more_labels = None, None
    if goal.max_error is not None:
        fit, more_labels = guaranteed_fit(pool, labels, goal)
    if fit is None:
        # With no promise to keep, all labels are spent on the fit.
        attempt = _fit(pool, labels, goal)
        _answer_held_out(attempt, labels)
        fit = _stored(attempt)
    return Learned(fit, before, _figures(labels) if fit.labelled else None, more_labels)


def guaranteed_fit(
    pool: Pool, labels: Sequence[Label], goal: Goal
) -> tuple[Fit | None, int | None]:
    """Reserve some uniform labels, fit on the rest, and test thresholds on the reserved ones.

    Return the fit with its guarantee, or else about how many more uniform labels could give one.
    """
    assert goal.max_error is not None
    share = _share_reserved(labels)
    reserved: list[Label] = []
    rest: list[Label] = []
    for label in labels:
        drawn = keyed_random("reserved", label.prediction.task, label.prediction.id) < share
        (reserved if label.uniform and drawn else rest).append(label)
    attempt = _fit(pool.without((x.prediction, x.surveyed) for x in reserved), rest, goal)
    _answer_held_out(attempt, rest)
    _answer(reserved, pool, attempt.fitted.methods, attempt.route_by)

    weights = [x.weight / (1 - share) if x.uniform else x.weight for x in rest]
    planning = _outcomes(rest, weights, attempt.route_by)
    test = _outcomes(reserved, [1] * len(reserved), attempt.route_by)
    if found := guarantee.find_threshold(planning, test, goal.max_error, goal.confidence):
        return _stored(attempt, found), None
    needed = guarantee.labels_needed(planning, test, goal.max_error, goal.confidence)
    return None, None if needed is None else round((needed - len(reserved)) / share)


def _share_reserved(labels: Sequence[Label]) -> float:
    """Of the uniform labels. It depends on their number only, never on what they say."""
    uniform = sum(label.uniform for label in labels)
    return 0.5 if uniform > len(labels) / 2 else 0.75


def _fit(pool: Pool, labels: Sequence[Label], goal: Goal) -> _Attempt:
    fitted = cross_fitting.prepare(pool, METHOD_CLASSES)
    names = [name for name in METHOD_CLASSES if name not in fitted.left_out]
    usable = [label for label in labels if cross_fitting.can_teach(label.prediction)]
    weights = capped(np.array([label.weight for label in usable], np.float64))
    training = None
    try:
        predictions = [label.prediction for label in usable]
        training = cross_fitting.training_set(pool, predictions, weights, goal.calidist_scale)
        learned = cross_fitting.fit_methods(training, names)
    except LeftOut as reason:
        learned = Fitted(left_out={x: str(reason) for x in names if x not in fitted.methods})
    fitted = Fitted(fitted.methods | learned.methods, learned.left_out | fitted.left_out)
    fitted.methods = {
        name: fitted.methods[name] for name in METHOD_CLASSES if name in fitted.methods
    }
    fitted.left_out = {x: why for x, why in fitted.left_out.items() if x not in fitted.methods}
    return _Attempt(pool, fitted, training, routing_method(fitted.methods, pool.route_by))


def _answer_held_out(attempt: _Attempt, labels: Sequence[Label]) -> None:
    pool, route_by = attempt.pool, attempt.route_by
    if attempt.training is None or route_by is None:
        _answer(labels, pool, attempt.fitted.methods, route_by)
        return
    for fold, fitted in enumerate(cross_fitting.cross_fit(attempt.training, [route_by])):
        unseen = [x for x in labels if cross_fitting.fold_of(x.prediction) == fold]
        _answer(unseen, pool, fitted.methods, route_by)


def _answer(
    labels: Sequence[Label], pool: Pool, methods: dict[str, Method], route_by: str | None
) -> None:
    if labels:
        batch = Batch([label.prediction for label in labels], pool.labels.classes)
        fill(batch, {name: x for name, x in methods.items() if name == route_by}, route_by)


def _figures(labels: Sequence[Label]) -> Figures:
    return figures([x.prediction for x in labels], weights=[x.weight for x in labels])


def _outcomes(
    labels: Sequence[Label], weights: Sequence[float], route_by: str | None
) -> guarantee.Outcomes:
    predictions = [label.prediction for label in labels]
    return guarantee.Outcomes(
        confidence=np.array(
            [-1 if forced_review(p, route_by) else p.confidence for p in predictions]
        ),
        wrong=np.array([p.label not in (p.gold or ()) for p in predictions], bool),
        weights=np.array(weights, np.float64),
    )


def _stored(attempt: _Attempt, found: Guarantee | None = None) -> Fit:
    pool, classes = attempt.pool, attempt.pool.labels.classes
    return Fit(
        sources=pool.sources,
        group=pool.group,
        labels=list(classes) if classes else None,
        ragged=pool.labels.ragged,
        labelled=len(attempt.training.batch) if attempt.training else 0,
        route_by=attempt.route_by,
        guarantee=found,
        left_out=attempt.fitted.left_out,
        methods=attempt.fitted.methods,
    )
