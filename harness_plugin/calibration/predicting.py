"""From evidence to routed predictions: every method's answer, an explanation and a route."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from os import PathLike

import numpy as np

from harness_plugin.calibration import cross_fitting
from harness_plugin.calibration.answering import fill
from harness_plugin.calibration.calibrator import Calibrator, Fit
from harness_plugin.calibration.explanations import explain
from harness_plugin.calibration.routing import Cutoff, Ranking, route, routing_method
from harness_plugin.core.batch import Batch
from harness_plugin.core.pool import Pool, survey
from harness_plugin.core.records import Prediction
from harness_plugin.core.settings import Settings
from harness_plugin.files.predictions_file import read_predictions, rereadable
from harness_plugin.methods import LeftOut, Method
from harness_plugin.methods.registry import METHOD_CLASSES

_CHUNK = 256

Reader = Callable[[], Iterable[Prediction]]


@dataclass
class _Plan:
    """How one pool's documents are answered and routed."""

    classes: Sequence[str] | None
    folds: list[dict[str, Method]]
    """The methods for each fold, or one set for all documents."""
    left_out: dict[str, str]
    route_by: str | None
    threshold: float | None = None

    def fold(self, prediction: Prediction) -> int:
        return cross_fitting.fold_of(prediction) if len(self.folds) > 1 else 0


def calibrate(
    predictions: list[Prediction], settings: Settings, calibrator: Calibrator | None = None
) -> dict[str, dict[str, str]]:
    """Answer, explain and route in place. Return, by task, why each missing method is missing.

    With a calibrator, apply it. Without one, cross-fit wherever there are gold labels.
    """
    plans = _plans(lambda: predictions, settings, calibrator)
    cutoffs = _cutoffs(_answered(predictions, plans), plans, settings)
    for prediction in predictions:
        _finish(prediction, plans[prediction.task], cutoffs[prediction.task], settings)
    return {task: dict(plan.left_out) for task, plan in plans.items()}


def calibrate_stream(
    path: str | PathLike[str], settings: Settings, calibrator: Calibrator | None
) -> tuple[Iterator[Prediction], dict[str, dict[str, str]]]:
    """`calibrate` for a file: its finished predictions, and the methods left out. Any refusal
    comes at once. It reads the file several times, and keeps only the lines that it fits on."""
    read = partial(read_predictions, rereadable(path))
    plans = _plans(read, settings, calibrator)
    cutoffs = _cutoffs(_answered(read(), plans), plans, settings)
    finished = (
        _finish(p, plans[p.task], cutoffs[p.task], settings) for p in _answered(read(), plans)
    )
    return finished, {task: dict(plan.left_out) for task, plan in plans.items()}


def _plans(read: Reader, settings: Settings, calibrator: Calibrator | None) -> dict[str, _Plan]:
    labelled: defaultdict[str, list[Prediction]] = defaultdict(list)
    keep = calibrator is None and any(
        settings.wants(x) and METHOD_CLASSES[x].needs_gold for x in METHOD_CLASSES
    )

    def noted() -> Iterator[tuple[Prediction, float]]:
        for prediction in read():
            if keep and cross_fitting.can_teach(prediction):
                labelled[prediction.task].append(prediction)
            yield prediction, 1

    plans: dict[str, _Plan] = {}
    for pool in survey(noted()):
        if calibrator is None:
            gold = [p for task in pool.sources for p in labelled[task]]
            plans |= dict.fromkeys(pool.sources, _cross_fitted(pool, gold, settings))
            continue
        for task, source in pool.sources.items():
            fit = calibrator.check(
                task,
                pool.labels.classes or sorted(pool.labels.union),
                source,
                group=pool.group,
                carry_calidist=settings.carry_calidist,
            )
            plans[task] = _calibrated(pool, fit, settings)
    return plans


def _wanted(pool: Pool, settings: Settings) -> list[str]:
    """Unless it is asked for by name, `verbalized` is not missed where it was never gathered."""
    spoken = settings.methods or pool.present["stated"] or "verbalized" in pool.missing
    sampled = settings.methods is None and pool.present["samples"]
    return [
        name
        for name, method in METHOD_CLASSES.items()
        if (settings.wants(name) or (sampled and "samples" in method.needs))
        and (spoken or name != "verbalized")
    ]


def _cross_fitted(pool: Pool, labelled: list[Prediction], settings: Settings) -> _Plan:
    names = _wanted(pool, settings)
    ready = cross_fitting.prepare(pool, names)
    pending = [name for name in names if name not in ready.methods and name not in ready.left_out]
    try:
        weights = np.ones(len(labelled))
        training = cross_fitting.training_set(pool, labelled, weights, settings.calidist_scale)
        fits = cross_fitting.cross_fit(training, pending)
    except LeftOut as reason:
        fits = [cross_fitting.Fitted(left_out=dict.fromkeys(pending, str(reason)))]
    folds = [_or_own_answer(ready.methods | fit.methods, pool) for fit in fits]
    left_out = ready.left_out | fits[0].left_out
    return _Plan(pool.labels.classes, folds, left_out, routing_method(folds[0], pool.route_by))


def _calibrated(pool: Pool, fit: Fit, settings: Settings) -> _Plan:
    names = _wanted(pool, settings)
    if fit.guarantee and fit.route_by and fit.route_by not in names:
        names.append(fit.route_by)  # The threshold holds for this method only.
    ready = cross_fitting.prepare(pool, names)
    methods, left_out = ready.methods, ready.left_out
    if fit.labels and tuple(fit.labels) != pool.labels.classes:
        methods.pop("debiased", None)  # The run's own means are for other columns.
    for name in names:
        stored = fit.methods.get(name)
        if stored is not None and stored.applies(pool.present) and stored.reads(pool.present):
            methods[name] = stored
            left_out.pop(name, None)
        elif stored is not None and name not in methods:
            left_out.setdefault(name, "the run lacks evidence that it was fitted on")
        elif name not in methods:
            left_out.setdefault(name, fit.left_out.get(name, "the calibrator does not have it"))
    methods = _or_own_answer(methods, pool)
    classes = fit.labels or pool.labels.classes
    if fit.guarantee:
        return _Plan(classes, [methods], left_out, fit.route_by, fit.guarantee.threshold)
    return _Plan(classes, [methods], left_out, routing_method(methods, pool.route_by))


def _or_own_answer(methods: dict[str, Method], pool: Pool) -> dict[str, Method]:
    """In the table's order. If none of the methods asked for applies, the model still answers."""
    methods = methods or cross_fitting.prepare(pool, ["softmax", "verbalized"]).methods
    return {name: methods[name] for name in METHOD_CLASSES if name in methods}


def _answered(predictions: Iterable[Prediction], plans: dict[str, _Plan]) -> Iterator[Prediction]:
    stream = iter(predictions)
    while chunk := list(islice(stream, _CHUNK)):
        parts = defaultdict(list)
        for prediction in chunk:
            parts[prediction.task, plans[prediction.task].fold(prediction)].append(prediction)
        for (task, fold), part in parts.items():
            plan = plans[task]
            fill(Batch(part, plan.classes), plan.folds[fold], plan.route_by)
        yield from chunk


def _cutoffs(
    answered: Iterable[Prediction], plans: dict[str, _Plan], settings: Settings
) -> dict[str, Cutoff]:
    ranking = Ranking()
    for prediction in answered:
        ranking.add(prediction)
    return {
        task: ranking.cutoff(task, settings.review_rate)
        if plan.threshold is None
        else (plan.threshold, 0.0)
        for task, plan in plans.items()
    }


def _finish(prediction: Prediction, plan: _Plan, cutoff: Cutoff, settings: Settings) -> Prediction:
    if prediction.evidence is not None:
        prediction.explanation = explain(prediction, plan.folds[plan.fold(prediction)])
    route(prediction, plan.route_by, cutoff, settings.audit_rate)
    return prediction
