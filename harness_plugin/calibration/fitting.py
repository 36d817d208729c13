"""What `secondlook fit` does: fit each pool, measure on held-out labels, test the limits."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path
from typing import Literal

import numpy as np

from harness_plugin.calibration import cross_fitting
from harness_plugin.calibration.answering import Plan, answer
from harness_plugin.calibration.calibrator import Calibrator, Fit
from harness_plugin.calibration.cross_fitting import Fitted
from harness_plugin.calibration.guarantee import prove
from harness_plugin.calibration.limits import Limits
from harness_plugin.calibration.merging import GoldLabel, LabelledPool, merge_files
from harness_plugin.calibration.risk_control.fixed_sample import Sample
from harness_plugin.calibration.routing import forced_review, routing_method
from harness_plugin.calibration.rules import Scores
from harness_plugin.calibration.sampling import (
    TEACHING_SHARE,
    audit_draw,
    capped,
    side_draw,
    text_digests,
)
from harness_plugin.core.arrays import Floats
from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.pool import Pool
from harness_plugin.core.records import Prediction, ScoredDocument
from harness_plugin.methods import LeftOut, Method, Training
from harness_plugin.methods.registry import METHOD_CLASSES
from harness_plugin.metrics import Figures, figures
from review_queue.contract.limits import TaskLimits

_FEW_UNIFORM = 600
"""With fewer uniform labels than this and little else, half of them teach."""


@dataclass(frozen=True)
class Goal:
    limits: TaskLimits = field(default_factory=TaskLimits)
    """Those of the options, which go before those of the label set."""
    calidist_scale: Literal["robust", "minmax"] = "robust"


@dataclass(frozen=True)
class Learned:
    """One pool's fit, and what there is to tell about it."""

    fit: Fit
    held_out: list[GoldLabel]
    """The labels, each answered by the method that routes, as fitted without that label."""
    taught_labels: set[str]
    """The labels of which the fit had an example."""
    test: Sample | None = None
    """The labels on which the limits were tested."""
    test_share: float = 1
    """Their share of the uniform labels."""


@dataclass(frozen=True)
class PoolResult:
    given: LabelledPool
    limits: Limits
    learned: Learned
    before: Figures
    """Of the method that routes without labels."""
    after: Figures | None
    """Of the held-out answers. None where there were too few labels to learn from."""


def fit_calibrator(
    paths: Sequence[Path], goal: Goal, tables: Sequence[GoldLabel] = ()
) -> tuple[Calibrator, list[PoolResult]]:
    """Learn from the gold labels in predictions files and exports, and from those of `tables`."""
    pools = merge_files(paths, tables)
    if not any(given.labels for given in pools):
        raise SecondlookError(
            f"There are no gold labels in {', '.join(map(str, paths))}. Review some items and add "
            "the file from `secondlook export`, add a table of labels, or score with --gold-column."
        )
    shared = {label for given in pools for label in given.pool.labels.classes or ()}
    Limits.of(goal.limits).check_labels(" or ".join(given.pool.name for given in pools), shared)
    results = [fit_pool(given, goal) for given in pools]
    return Calibrator(fits=[result.learned.fit for result in results]), results


def fit_pool(given: LabelledPool, goal: Goal) -> PoolResult:
    pool, labels = given.pool, given.labels
    unfitted = cross_fitting.prepare(pool, METHOD_CLASSES).methods
    before = _figures(_answered(labels, pool, [unfitted], routing_method(unfitted, pool.route_by)))
    limits = _limits(given, goal)
    learned = guaranteed_fit(pool, labels, limits, goal) if limits else None
    if learned is None:
        learned = _fit(pool, labels, goal)
    elif learned.fit.guarantee is None:
        # With no promise to keep, all labels are spent on the fit.
        learned = replace(
            _fit(pool, labels, goal), test=learned.test, test_share=learned.test_share
        )
    after = _figures(learned.held_out) if learned.fit.labelled else None
    return PoolResult(given, limits, learned, before, after)


def _limits(given: LabelledPool, goal: Goal) -> Limits:
    """The label set's, overlaid with the options, as far as they concern this pool."""
    own = TaskLimits.of_line(vars(given.labels[-1].prediction) if given.labels else {})
    limits, classes = Limits.of(own.overlaid(goal.limits)), given.pool.labels.classes or ()
    misses = {label: share for label, share in limits.max_miss.items() if label in classes}
    return limits.model_copy(update={"max_miss": misses})


def guaranteed_fit(pool: Pool, labels: Sequence[GoldLabel], limits: Limits, goal: Goal) -> Learned:
    """Reserve some uniform labels, fit on the rest, and test rules on the reserved ones. The fit
    has no guarantee where none passed."""
    share = _teaching_share(labels)
    uniform = [x for x in labels if x.uniform and side_draw(x.prediction.text) >= share]
    uniform.sort(key=lambda x: audit_draw(x.prediction.task, x.prediction.id), reverse=True)
    # Copies of a text are one piece of evidence, and none of them may teach.
    tested = {x.prediction.text: x for x in uniform}
    reserved = [x for x in labels if x.prediction.text in tested]
    rest = [x for x in labels if x.prediction.text not in tested]
    learned = _fit(pool.without((x.prediction, x.pool_weight) for x in reserved), rest, goal)
    fit = learned.fit
    if fit.reserved:
        rates = [x.prediction.sample_rate or 1 / x.weight for x in tested.values()]
        fit = fit.model_copy(update={"reserved": (share, min(rates, default=0))})
    reserved = _answered(reserved, pool, [fit.methods], fit.route_by)
    answers = _answered(list(tested.values()), pool, [fit.methods], fit.route_by)
    test = labelled_sample([x.prediction for x in answers], fit)
    marked = {label for x in labels for label in x.prediction.always_review or ()}
    guarantee = prove(test, limits, marked)
    held_out = learned.held_out + reserved
    return Learned(fit.routing_by(guarantee), held_out, learned.taught_labels, test, 1 - share)


def labelled_sample(predictions: Sequence[Prediction], fit: Fit) -> Sample:
    """The answers of `fit` and their gold labels, as arrays."""
    labels = fit.labels or sorted({p.label for p in predictions})
    forced = [forced_review(p, fit.route_by) is not None for p in predictions]
    scores = Scores.of(
        predictions,
        forced,
        labels=labels,
        chances_of=fit.labels or (),
        calibrated=fit.route_by == "fused",
    )
    gold = [[label in (p.gold or ()) for label in labels] for p in predictions]
    return Sample(scores, np.array(gold, bool).reshape(len(predictions), len(labels)))


def _teaching_share(labels: Sequence[GoldLabel]) -> float:
    """Of the uniform labels. It depends on their number only, never on what they say."""
    usable = [label for label in labels if cross_fitting.can_teach(label.prediction)]
    uniform = sum(label.uniform for label in usable)
    share = 0.5 if len(usable) / 2 < uniform < _FEW_UNIFORM else TEACHING_SHARE
    teaching = len(usable) - (1 - share) * uniform
    return share if teaching >= cross_fitting.MIN_LABELLED else 0


def fit_methods(
    pool: Pool,
    documents: Sequence[ScoredDocument],
    weights: Floats,
    *,
    calidist_scale: Literal["robust", "minmax"] = "robust",
    hints_must_help: bool = False,
) -> tuple[Fit, Training | None]:
    """Fit the methods that apply. The training set is None where there is too little."""
    ready = cross_fitting.prepare(pool, METHOD_CLASSES)
    pending = [name for name in METHOD_CLASSES if name not in ready.left_out]
    usable = np.array([cross_fitting.can_teach(document) for document in documents], bool)
    documents = list(compress(documents, usable))
    training = None
    try:
        training = cross_fitting.training_set(
            pool,
            documents,
            capped(weights[usable]),
            calidist_scale,
            hints_must_help=hints_must_help,
        )
        learned = cross_fitting.fit_methods(training, pending)
    except LeftOut as reason:
        learned = Fitted(left_out=dict.fromkeys(pending, str(reason)))
    found, reasons = ready.methods | learned.methods, learned.left_out | ready.left_out
    methods = {name: found[name] for name in METHOD_CLASSES if name in found}
    fit = Fit(
        sources=pool.sources,
        group=pool.group,
        labels=list(pool.labels.classes) if pool.labels.classes else None,
        ragged=pool.labels.ragged,
        labelled=len(training.batch) if training else 0,
        route_by=routing_method(methods, pool.route_by),
        taught=text_digests(document.text for document in documents) if training else "",
        left_out={x: why for x, why in reasons.items() if x not in methods},
        methods=methods,
    )
    return fit, training


def _fit(pool: Pool, labels: Sequence[GoldLabel], goal: Goal) -> Learned:
    documents, weights = [x.prediction for x in labels], np.array([x.weight for x in labels], float)
    fit, training = fit_methods(pool, documents, weights, calidist_scale=goal.calidist_scale)
    if training and not all(label.uniform for label in labels):
        fit = fit.model_copy(update={"reserved": (1, 0)})
    folds = [fit.methods]
    if training and fit.route_by:
        folds = [fitted.methods for fitted in cross_fitting.cross_fit(training, [fit.route_by])]
    taught = {label for document in documents for label in document.gold or ()}
    return Learned(fit, _answered(labels, pool, folds, fit.route_by), taught)


def unseen_labels_warning(fit: Fit, taught_labels: Collection[str]) -> list[str]:
    unseen = [label for label in fit.labels or () if label not in taught_labels]
    if not fit.labelled or not unseen:
        return []
    names, it = ", ".join(map(repr, unseen)), "it" if len(unseen) == 1 else "them"
    return [
        f"Warning: the fit has seen no example of {names}. It could not learn to find {it}, and "
        f"these labels say nothing about {it}. Label some examples."
    ]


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
