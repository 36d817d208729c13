"""From evidence to routed predictions: every method's answer, an explanation and a route."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Generic, Protocol, TypeVar

import numpy as np

from harness_plugin.calibration import cross_fitting
from harness_plugin.calibration.answering import Plan, answer, in_batches
from harness_plugin.calibration.calibrator import Calibrator, Fit
from harness_plugin.calibration.explanations import explain
from harness_plugin.calibration.routing import Policy, Ranking, route, routing_method
from harness_plugin.calibration.rules import Rule
from harness_plugin.calibration.surveying import Seen, Survey
from harness_plugin.core.pool import Pool, pooled
from harness_plugin.core.records import Prediction, ScoredDocument
from harness_plugin.core.settings import Settings
from harness_plugin.methods import LeftOut, Method
from harness_plugin.methods.registry import METHOD_CLASSES

_OWN_ANSWERS = ("softmax", "verbalized")
"""The methods that only repeat what the model said."""

Reader = Callable[[], Iterable[ScoredDocument]]
Predictions = TypeVar("Predictions", bound=Iterable[Prediction])
R = TypeVar("R")


class Pass(Protocol):
    """Goes through a run's documents once, and gives the result of `work` on each part in turn."""

    def __call__(self, work: Callable[[Iterable[ScoredDocument]], R], /) -> Iterable[R]: ...


@dataclass(frozen=True)
class Predicted(Generic[Predictions]):
    predictions: Predictions
    """In the order of the documents."""
    left_out: dict[str, dict[str, str]]
    """By task, why each missing method is missing."""
    notes: dict[str, str] = field(default_factory=dict)
    """For each task that has a calibrator, a sentence on what is guaranteed."""


@dataclass(frozen=True)
class Predictor:
    """Predicts any part of the run that it was made for, whatever the other parts hold."""

    plans: dict[str, Plan]
    policies: dict[str, Policy]
    notes: dict[str, str]
    audit_rate: float
    earlier_audit_rates: Mapping[str, float | None] | None
    """By task, where a line that was routed before is to stay under the rate that it had."""

    @property
    def left_out(self) -> dict[str, dict[str, str]]:
        return {task: dict(plan.left_out) for task, plan in self.plans.items()}

    def __call__(self, documents: Iterable[ScoredDocument]) -> Iterator[Prediction]:
        return self.finish(answer(documents, self.plans))

    def finish(self, answered: Iterable[Prediction]) -> Iterator[Prediction]:
        """Explain and route."""
        explained = in_batches(answered, self.plans, lambda x, plan, i: explain(x, plan.folds[i]))
        for prediction, explanation in explained:
            routed = route(prediction, self.policies[prediction.task], self._audit_rate(prediction))
            yield prediction.model_copy(update=routed.line_fields() | {"explanation": explanation})

    def _audit_rate(self, prediction: Prediction) -> float:
        earlier = self.earlier_audit_rates
        stored = (prediction.sample_rate, earlier[prediction.task]) if earlier else ()
        return next((rate for rate in stored if rate is not None), self.audit_rate)


def predict(
    documents: Sequence[ScoredDocument], settings: Settings, calibrator: Calibrator | None = None
) -> Predicted[list[Prediction]]:
    """Answer, explain and route the documents, which stay as they are.

    With a calibrator, apply it. Without one, cross-fit wherever there are gold labels.
    """
    plans, seen = _plans(lambda work: [work(documents)], settings, calibrator)
    answered = list(answer(documents, plans))
    policies = _policies(plans, settings, lambda: [Ranking(answered)])
    predictor = Predictor(plans, policies, _notes(plans, seen), settings.audit_rate, None)
    for row, prediction in enumerate(predictor.finish(answered)):
        answered[row] = prediction  # A few at a time, so that a run is never held twice.
    return Predicted(answered, predictor.left_out, predictor.notes)


def predict_stream(
    read: Reader, settings: Settings, calibrator: Calibrator | None
) -> Predicted[Iterator[Prediction]]:
    """`predict` for more documents than memory holds. It calls `read` up to three times, and keeps
    only the documents that it fits on. The predictions are lazy, but any refusal comes at once."""
    predictor = predictor_for(lambda work: [work(read())], settings, calibrator)
    return Predicted(predictor(read()), predictor.left_out, predictor.notes)


def predictor_for(
    over: Pass, settings: Settings, calibrator: Calibrator | None, *, keep_audit: bool = False
) -> Predictor:
    """In one pass over a run, or in two where its least confident share is to be reviewed.
    With `keep_audit`, a line that was routed before stays under the audit rate that it had."""
    plans, seen = _plans(over, settings, calibrator)
    policies = _policies(plans, settings, lambda: over(partial(_ranking, plans)))
    earlier = {task: x.audit_rate for task, x in seen.items()} if keep_audit else None
    return Predictor(plans, policies, _notes(plans, seen), settings.audit_rate, earlier)


def unrouted_predictions(documents: Sequence[ScoredDocument]) -> list[Prediction]:
    """The model's own answers, without any fitting: a way to store evidence when that fails."""
    plan = Plan(None, [{name: METHOD_CLASSES[name]() for name in _OWN_ANSWERS}], route_by="softmax")
    return list(answer(documents, {document.task: plan for document in documents}))


def _plans(
    over: Pass, settings: Settings, calibrator: Calibrator | None
) -> tuple[dict[str, Plan], dict[str, Seen]]:
    fits = calibrator.fits if calibrator else []
    taught = {digest for fit in fits if fit.reserved for digest in fit.taught_digests()}
    will_fit = calibrator is None and any(
        METHOD_CLASSES[x].needs_gold for x in filter(settings.wants, METHOD_CLASSES)
    )
    found = Survey()
    for part in over(partial(Survey.of, taught=taught, will_fit=will_fit)):
        found.extend(part)

    plans: dict[str, Plan] = {}
    seen = found.seen
    for pool in pooled(found.pools):
        if calibrator is None:
            gold = [p for task in pool.sources for p in seen[task].labelled]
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


def _ranking(plans: Mapping[str, Plan], documents: Iterable[ScoredDocument]) -> Ranking:
    return Ranking(answer(documents, {x: replace(plans[x], routing_only=True) for x in plans}))


def _policies(
    plans: dict[str, Plan], settings: Settings, rank: Callable[[], Iterable[Ranking]]
) -> dict[str, Policy]:
    """The answers are ranked only if a task has no rule."""
    ranking = Ranking(())
    if not all(plan.rule for plan in plans.values()):
        for part in rank():
            ranking.extend(part)
    return {
        task: Policy(
            method=x.route_by,
            rule=x.rule or Rule(),
            cutoff=None if x.rule else ranking.cutoff(task, settings.review_rate),
            fit=x.fit,
            own_run=x.own_run,
        )
        for task, x in plans.items()
    }


def _notes(plans: dict[str, Plan], seen: dict[str, Seen]) -> dict[str, str]:
    notes = {}
    for task, plan in plans.items():
        if plan.fit and plan.fit.guarantee:
            notes[task] = plan.fit.guarantee.sentence(seen[task].always_review)
        elif plan.fit:
            notes[task] = "Nothing is guaranteed, since the calibrator has no proven limit."
    return notes
