"""Fits methods so that each document is scored by a fit that never saw it."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

import numpy as np

from harness_plugin.core.allocator import release_freed_memory
from harness_plugin.core.arrays import Floats
from harness_plugin.core.batch import Batch, evidence_of, fields_of, first_answer, rows_with
from harness_plugin.core.keyed_random import keyed_random
from harness_plugin.core.parallel import in_parallel, one_blas_thread
from harness_plugin.core.pool import Pool, survey
from harness_plugin.core.records import ScoredDocument
from harness_plugin.methods import FOLDS, MIN_PER_OUTCOME, LeftOut, Method, Training
from harness_plugin.methods.per_label import PerLabel
from harness_plugin.methods.registry import METHOD_CLASSES
from harness_plugin.methods.trajectory import Trajectory

MIN_LABELLED = 50


@dataclass
class Fitted:
    """Methods that are ready to answer, and why the others are not."""

    methods: dict[str, Method] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)


def fold_of(document: ScoredDocument) -> int:
    """Decided by the text alone: copies of a text cannot teach each other their label, and
    neither the order of documents nor their number matters."""
    return int(keyed_random("fold", document.text) * FOLDS)


def can_teach(document: ScoredDocument) -> bool:
    """Whether there are both evidence and a gold label to learn from."""
    gold = set(document.gold or ()) & set(document.labels)
    return bool(gold and (evidence := evidence_of(document)) and fields_of(evidence))


def first_is_right(document: ScoredDocument) -> bool | None:
    """Whether the model's own first answer is a gold label. None where it gave none."""
    first = first_answer(evidence) if (evidence := evidence_of(document)) else None
    return document.labels[first.answer] in (document.gold or ()) if first else None


def training_set(
    pool: Pool,
    labelled: Sequence[ScoredDocument],
    weights: Floats,
    calidist_scale: Literal["robust", "minmax"],
    *,
    hints_must_help: bool = False,
) -> Training:
    """Raises LeftOut unless the labels are enough to fit on."""
    texts = len({p.text for p in labelled})
    if not texts:
        raise LeftOut("it needs gold labels or a calibrator")
    if texts < MIN_LABELLED:
        raise LeftOut(f"fitting needs {MIN_LABELLED} different labelled texts, not {texts}")
    outcomes = [first_is_right(document) for document in labelled]
    right, wrong = outcomes.count(True), outcomes.count(False)
    if min(right, wrong) < MIN_PER_OUTCOME:
        raise LeftOut(
            f"fitting needs {MIN_PER_OUTCOME} right and {MIN_PER_OUTCOME} wrong answers, and the "
            f"model gave {right} right and {wrong} wrong"
        )
    # A fixed order makes every sum, and so every parameter, the same to the last bit.
    order = sorted(
        range(len(labelled)), key=lambda i: keyed_random("order", labelled[i].task, labelled[i].id)
    )
    batch = Batch([labelled[i] for i in order], pool.labels.classes)
    return Training(batch, weights[order], pool, calidist_scale, hints_must_help)


def prepare(pool: Pool, names: Iterable[str]) -> Fitted:
    """The methods that need no gold. One that needs gold is in neither part of the result,
    unless its evidence is missing."""
    fitted = Fitted()
    for name in names:
        method = METHOD_CLASSES[name]
        try:
            if not method.applies(pool.present):
                raise LeftOut(pool.missing.get(name, method.lacking))
            if not method.needs_gold:
                ready = method.without_gold(pool)
                fitted.methods[name] = PerLabel.ready(ready, pool) if pool.has_own_scores else ready
        except LeftOut as reason:
            fitted.left_out[name] = str(reason)
    return fitted


def fit_methods(training: Training, names: Collection[str]) -> Fitted:
    with one_blas_thread():
        fitted = _fit_methods(training, names)
    fused = fitted.methods.get("fused")
    if training.hints_must_help and fused and "distracted" not in fused.evidence():
        for name in [x for x, fit in fitted.methods.items() if "distracted" in fit.evidence()]:
            del fitted.methods[name]
            fitted.left_out[name] = "it needs hints, which did not help on held-out labels"
    return fitted


def _fit_methods(training: Training, names: Iterable[str]) -> Fitted:
    fitted = Fitted()
    for name in names:
        method = METHOD_CLASSES[name]
        rows = rows_with(training.batch, method.applies)
        try:
            if rows.sum() < MIN_LABELLED // 2:
                raise LeftOut(f"only {rows.sum()} labelled documents have the evidence for it")
            fit = partial(PerLabel.fit_each, method) if training.pool.has_own_scores else method.fit
            fitted.methods[name] = fit(training.where(rows))
        except LeftOut as reason:
            fitted.left_out[name] = str(reason)
    return fitted


def probe_coefficients(documents: Iterable[ScoredDocument]) -> Floats | None:
    """(layers, 11) for a report: the log-odds of an error per standard deviation of each feature,
    at the mean MSP, from a probe fitted on all the labels. None where there are too few."""
    labelled = [p for p in documents if can_teach(p)]
    if not (pools := survey((p, 1) for p in labelled)):
        return None
    pool = max(pools, key=lambda pool: pool.documents)
    labelled = [p for p in labelled if p.task in pool.sources]
    try:
        training = training_set(pool, labelled, np.ones(len(labelled)), "robust")
    except LeftOut:
        return None
    probe = fit_methods(training, ["trajectory"]).methods.get("trajectory")
    return probe.effects() if isinstance(probe, Trajectory) else None


def cross_fit(training: Training, names: Collection[str]) -> list[Fitted]:
    """For each fold, the methods fitted on the other folds. All have the same methods."""
    folds = np.array([fold_of(p) for p in training.batch.documents])
    fits = in_parallel(
        lambda fold: _fit_methods(training.where(folds != fold), names),
        range(FOLDS),
        documents=len(folds),
    )
    release_freed_memory()
    left_out = {name: why for fit in fits for name, why in fit.left_out.items()}
    return [
        Fitted({name: fit.methods[name] for name in names if name not in left_out}, left_out)
        for fit in fits
    ]
