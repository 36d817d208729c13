"""From evidence to routed predictions: every method's answer, an explanation and a route."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Generic, TypeVar

import numpy as np

from harness_plugin.calibration import cross_fitting
from harness_plugin.calibration.answering import Plan, answer, in_batches
from harness_plugin.calibration.calibrator import Calibrator, Fit
from harness_plugin.calibration.explanations import explain
from harness_plugin.calibration.routing import Ranking, Router, routing_method
from harness_plugin.calibration.sampling import side_draw, text_digest
from harness_plugin.core.pool import Pool, survey
from harness_plugin.core.records import Prediction, ScoredDocument
from harness_plugin.core.settings import Settings
from harness_plugin.methods import LeftOut, Method
from harness_plugin.methods.registry import METHOD_CLASSES

_OWN_ANSWERS = ("softmax", "verbalized")
"""The methods that only repeat what the model said."""

Reader = Callable[[], Iterable[ScoredDocument]]
Predictions = TypeVar("Predictions", bound=Iterable[Prediction])


@dataclass(frozen=True)
class Predicted(Generic[Predictions]):
    predictions: Predictions
    """In the order of the documents."""
    left_out: dict[str, dict[str, str]]
    """By task, why each missing method is missing."""
    notes: dict[str, str] = field(default_factory=dict)
    """For each task that has a calibrator, a sentence on what is guaranteed."""


@dataclass
class _Seen:
    """What one task's lines say about how they are routed."""

    always_review: set[frozenset[str]] = field(default_factory=set)
    audit_rate: float | None = None
    """Of the first line that tells it."""
    own_run: bool = False
    """Whether some of them taught the calibrator."""

    def add(self, document: ScoredDocument) -> None:
        self.always_review.add(frozenset(document.always_review or ()))
        if self.audit_rate is None and isinstance(document, Prediction):
            chance = document.review_probability
            self.audit_rate = None if chance == 1 else chance


def predict(
    documents: Sequence[ScoredDocument], settings: Settings, calibrator: Calibrator | None = None
) -> Predicted[list[Prediction]]:
    """Answer, explain and route the documents, which stay as they are.

    With a calibrator, apply it. Without one, cross-fit wherever there are gold labels.
    """
    plans, seen = _plans(lambda: documents, settings, calibrator)
    answered = list(answer(documents, plans))
    finish = _finisher(lambda _: answered, plans, settings, lambda _: settings.audit_rate)
    for row, prediction in enumerate(finish(answered)):
        answered[row] = prediction  # A few at a time, so that a run is never held twice.
    return Predicted(answered, _left_out(plans), _notes(plans, seen))


def predict_stream(
    read: Reader, settings: Settings, calibrator: Calibrator | None, *, keep_audit: bool = False
) -> Predicted[Iterator[Prediction]]:
    """`predict` for more documents than memory holds. It calls `read` up to three times, and keeps
    only the documents that it fits on. The predictions are lazy, but any refusal comes at once.

    With `keep_audit`, a line that was routed before stays under the audit rate that it had.
    """
    plans, seen = _plans(read, settings, calibrator)

    def audit_rate(prediction: Prediction) -> float:
        stored = (prediction.sample_rate, seen[prediction.task].audit_rate) if keep_audit else ()
        return next((rate for rate in stored if rate is not None), settings.audit_rate)

    finish = _finisher(lambda ranked: answer(read(), ranked), plans, settings, audit_rate)
    return Predicted(finish(answer(read(), plans)), _left_out(plans), _notes(plans, seen))


def unrouted_predictions(documents: Sequence[ScoredDocument]) -> list[Prediction]:
    """The model's own answers, without any fitting: a way to store evidence when that fails."""
    plan = Plan(None, [{name: METHOD_CLASSES[name]() for name in _OWN_ANSWERS}], route_by="softmax")
    return list(answer(documents, {document.task: plan for document in documents}))


def _plans(
    read: Reader, settings: Settings, calibrator: Calibrator | None
) -> tuple[dict[str, Plan], dict[str, _Seen]]:
    seen: defaultdict[str, _Seen] = defaultdict(_Seen)
    labelled: defaultdict[str, list[ScoredDocument]] = defaultdict(list)
    fits = calibrator.fits if calibrator else []
    taught = {digest for fit in fits if fit.reserved for digest in fit.taught_digests()}
    will_fit = calibrator is None and any(
        METHOD_CLASSES[x].needs_gold for x in filter(settings.wants, METHOD_CLASSES)
    )

    def keeping_labelled() -> Iterator[tuple[ScoredDocument, float]]:
        for document in read():
            seen[document.task].add(document)
            if taught and text_digest(side_draw(document.text)) in taught:
                seen[document.task].own_run = True
            if will_fit and cross_fitting.can_teach(document):
                labelled[document.task].append(document)
            yield document, 1

    plans: dict[str, Plan] = {}
    for pool in survey(keeping_labelled()):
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
            plans[task] = replace(_calibrated(pool, fit, settings), own_run=seen[task].own_run)
    return plans, seen


def _wanted(pool: Pool, settings: Settings) -> list[str]:
    """Unless it is asked for by name, `verbalized` is not missed where it was never gathered."""
    stated = settings.methods or pool.present["stated"] or "verbalized" in pool.missing
    sampled = settings.methods is None and pool.present["samples"]
    return [
        name
        for name, method in METHOD_CLASSES.items()
        if (settings.wants(name) or (sampled and "samples" in method.needs))
        and (stated or name != "verbalized")
    ]


def _cross_fitted(pool: Pool, labelled: list[ScoredDocument], settings: Settings) -> Plan:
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
    return Plan(pool.labels.classes, folds, routing_method(folds[0], pool.route_by), left_out)


def _calibrated(pool: Pool, fit: Fit, settings: Settings) -> Plan:
    names = _wanted(pool, settings)
    chosen_rate = not fit.guarantee and "review_rate" in settings.model_fields_set
    rule = None if chosen_rate else fit.rule
    if rule and fit.route_by and fit.route_by not in names:
        names.append(fit.route_by)  # The rule holds for this method only.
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
    # A fit with no methods leaves another classifier its own answers, whatever else its lines have.
    as_fitted = rule or (not fit.methods and pool.source is None)
    route_by = fit.route_by if as_fitted else routing_method(methods, pool.route_by)
    return Plan(classes, [methods], route_by, left_out, fit, rule)


def _or_own_answer(methods: dict[str, Method], pool: Pool) -> dict[str, Method]:
    """In the table's order. If none of the methods asked for applies, the model still answers."""
    methods = methods or cross_fitting.prepare(pool, _OWN_ANSWERS).methods
    return {name: methods[name] for name in METHOD_CLASSES if name in methods}


def _finisher(
    answered: Callable[[dict[str, Plan]], Iterable[Prediction]],
    plans: dict[str, Plan],
    settings: Settings,
    audit_rate: Callable[[Prediction], float],
) -> Callable[[Iterable[Prediction]], Iterator[Prediction]]:
    """Rank the answers if a task has no rule, and return the function that explains and routes."""
    ranking = Ranking(())
    if not all(plan.rule for plan in plans.values()):
        ranking = Ranking(answered({x: replace(plans[x], routing_only=True) for x in plans}))
    routers = {
        task: Router(
            x.route_by,
            x.rule or ranking.cutoff(task, settings.review_rate),
            x.fit,
            own_run=x.own_run,
        )
        for task, x in plans.items()
    }

    def finish(predictions: Iterable[Prediction]) -> Iterator[Prediction]:
        explained = in_batches(predictions, plans, lambda x, plan, i: explain(x, plan.folds[i]))
        for prediction, explanation in explained:
            route = routers[prediction.task].route(prediction, audit_rate(prediction))
            yield prediction.model_copy(update=route | {"explanation": explanation})

    return finish


def _notes(plans: dict[str, Plan], seen: dict[str, _Seen]) -> dict[str, str]:
    notes = {}
    for task, plan in plans.items():
        if plan.fit and plan.fit.guarantee:
            notes[task] = plan.fit.guarantee.sentence(seen[task].always_review)
        elif plan.fit:
            notes[task] = "Nothing is guaranteed, since the calibrator has no proven limit."
    return notes


def _left_out(plans: dict[str, Plan]) -> dict[str, dict[str, str]]:
    return {task: dict(plan.left_out) for task, plan in plans.items()}
