"""What `secondlook fit` does: fit each pool, measure on held-out labels, find a threshold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from harness_plugin.calibration import cross_fitting, guarantee
from harness_plugin.calibration.answering import Plan, answer
from harness_plugin.calibration.calibrator import Calibrator, Fit
from harness_plugin.calibration.cross_fitting import Fitted
from harness_plugin.calibration.merging import GoldLabel, LabelledPool, merge_files
from harness_plugin.calibration.routing import forced_review, routing_method
from harness_plugin.calibration.sampling import capped
from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.keyed_random import keyed_random
from harness_plugin.core.pool import Pool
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
    """One pool's fit, and what there is to tell about it."""

    fit: Fit
    held_out: list[GoldLabel]
    """The labels, each answered by the method that routes, as fitted without that label."""
    more_labels: int | None = None
    """Where no threshold was found, about how many more uniform labels could give one."""


@dataclass(frozen=True)
class PoolResult:
    given: LabelledPool
    learned: Learned
    before: Figures
    """Of the method that routes without labels."""
    after: Figures | None
    """Of the held-out answers. None where there were too few labels to learn from."""


def fit_calibrator(paths: Sequence[Path], goal: Goal) -> tuple[Calibrator, list[PoolResult]]:
    """Learn from the gold labels in predictions files and exports."""
    pools = merge_files(paths)
    if not any(given.labels for given in pools):
        raise SecondlookError(
            f"There are no gold labels in {', '.join(map(str, paths))}. Review some items and add "
            "the file from `secondlook export`, or score with --gold-column."
        )
    results = [fit_pool(given, goal) for given in pools]
    return Calibrator(fits=[result.learned.fit for result in results]), results


def fit_pool(given: LabelledPool, goal: Goal) -> PoolResult:
    pool, labels = given.pool, given.labels
    unfitted = cross_fitting.prepare(pool, METHOD_CLASSES).methods
    before = _figures(_answered(labels, pool, [unfitted], routing_method(unfitted, pool.route_by)))
    learned = (_fit if goal.max_error is None else guaranteed_fit)(pool, labels, goal)
    if goal.max_error is not None and learned.fit.guarantee is None:
        # With no promise to keep, all labels are spent on the fit.
        learned = replace(_fit(pool, labels, goal), more_labels=learned.more_labels)
    after = _figures(learned.held_out) if learned.fit.labelled else None
    return PoolResult(given, learned, before, after)


def guaranteed_fit(pool: Pool, labels: Sequence[GoldLabel], goal: Goal) -> Learned:
    """Reserve some uniform labels, fit on the rest, and test thresholds on the reserved ones.
    The fit has no guarantee where none passed."""
    assert goal.max_error is not None
    share = _share_reserved(labels)
    reserved: list[GoldLabel] = []
    rest: list[GoldLabel] = []
    for label in labels:
        drawn = keyed_random("reserved", label.prediction.task, label.prediction.id) < share
        (reserved if label.uniform and drawn else rest).append(label)
    learned = _fit(pool.without((x.prediction, x.pool_weight) for x in reserved), rest, goal)
    fit, rest = learned.fit, learned.held_out
    reserved = _answered(reserved, pool, [fit.methods], fit.route_by)

    weights = [x.weight / (1 - share) if x.uniform else x.weight for x in rest]
    planning = _outcomes(rest, weights, fit.route_by)
    test = _outcomes(reserved, [1] * len(reserved), fit.route_by)
    if found := guarantee.find_threshold(planning, test, goal.max_error, goal.confidence):
        return Learned(fit.model_copy(update={"guarantee": found}), rest + reserved)
    needed = guarantee.labels_needed(planning, test, goal.max_error, goal.confidence)
    more_labels = None if needed is None else round((needed - len(reserved)) / share)
    return Learned(fit, rest + reserved, more_labels)


def _share_reserved(labels: Sequence[GoldLabel]) -> float:
    """Of the uniform labels. It depends on their number only, never on what they say."""
    uniform = sum(label.uniform for label in labels)
    return 0.5 if uniform > len(labels) / 2 else 0.75


def _fit(pool: Pool, labels: Sequence[GoldLabel], goal: Goal) -> Learned:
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
    found, reasons = ready.methods | learned.methods, learned.left_out | ready.left_out
    methods = {name: found[name] for name in METHOD_CLASSES if name in found}
    route_by = routing_method(methods, pool.route_by)
    fit = Fit(
        sources=pool.sources,
        group=pool.group,
        labels=list(pool.labels.classes) if pool.labels.classes else None,
        ragged=pool.labels.ragged,
        labelled=len(training.batch) if training else 0,
        route_by=route_by,
        left_out={x: why for x, why in reasons.items() if x not in methods},
        methods=methods,
    )
    folds = [methods]
    if training and route_by:
        folds = [fitted.methods for fitted in cross_fitting.cross_fit(training, [route_by])]
    return Learned(fit, _answered(labels, pool, folds, route_by))


def _answered(
    labels: Sequence[GoldLabel], pool: Pool, folds: list[dict[str, Method]], route_by: str | None
) -> list[GoldLabel]:
    """The labels with the answers of the one method that routes."""
    folds = [{name: x for name, x in methods.items() if name == route_by} for methods in folds]
    plans = dict.fromkeys(pool.sources, Plan(pool.labels.classes, folds, route_by))
    answered = answer((label.prediction for label in labels), plans)
    return [replace(x, prediction=p) for x, p in zip(labels, answered, strict=True)]


def _figures(labels: Sequence[GoldLabel]) -> Figures:
    return figures([x.prediction for x in labels], weights=[x.weight for x in labels])


def _outcomes(
    labels: Sequence[GoldLabel], weights: Sequence[float], route_by: str | None
) -> guarantee.Outcomes:
    predictions = [label.prediction for label in labels]
    return guarantee.Outcomes(
        confidence=np.array(
            [-1 if forced_review(p, route_by) else p.confidence for p in predictions]
        ),
        wrong=np.array([p.label not in (p.gold or ()) for p in predictions], bool),
        weights=np.array(weights, np.float64),
    )
