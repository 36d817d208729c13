"""Runs methods on scored documents, which gives predictions that have no route yet."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress, islice
from typing import TypeVar

import numpy as np

from harness_plugin.calibration.calibrator import Fit
from harness_plugin.calibration.cross_fitting import fold_of
from harness_plugin.calibration.routing import routing_method
from harness_plugin.calibration.rules import Rule
from harness_plugin.core.arrays import Bools, Floats
from harness_plugin.core.batch import Batch, given_scores, rows_with
from harness_plugin.core.records import Answer, Prediction, ScoredDocument
from harness_plugin.methods import Answers, Method

D = TypeVar("D", bound=ScoredDocument)
R = TypeVar("R")

_DOCUMENTS_AT_ONCE = 256
"""Enough for numpy to pay off, and few enough that memory does not grow with a file."""
_POWERS_OF_TEN = np.array([float(10**x) for x in range(23)])


@dataclass(frozen=True)
class Plan:
    """How one pool's documents are answered and routed."""

    classes: Sequence[str] | None
    folds: Sequence[Mapping[str, Method]]
    """The methods for each fold, or one set for all documents."""
    route_by: str | None
    left_out: Mapping[str, str] = field(default_factory=dict)
    fit: Fit | None = None
    """The calibrator's, where there is one."""
    rule: Rule | None = None
    """None where the least confident share is reviewed."""
    own_run: bool = False
    """Whether the documents include some that taught `fit`."""
    routing_only: bool = False
    """Whether to spare the other methods wherever the one that routes can answer."""

    def fold(self, document: ScoredDocument) -> int:
        return fold_of(document) if len(self.folds) > 1 else 0

    def methods_for(self, batch: Batch, fold: int) -> Mapping[str, Method]:
        methods, name = self.folds[fold], self.route_by or ""
        if self.routing_only and name in methods and rows_with(batch, methods[name].reads).all():
            return {name: methods[name]}
        return methods


def answer(documents: Iterable[ScoredDocument], plans: Mapping[str, Plan]) -> Iterator[Prediction]:
    """Answer each document by its task's plan, in the order given."""
    for document, answers in in_batches(documents, plans, _answers):
        yield _prediction(document, answers, plans[document.task].route_by)


def in_batches(
    documents: Iterable[D],
    plans: Mapping[str, Plan],
    work: Callable[[list[D], Plan, int], Iterable[R]],
) -> Iterator[tuple[D, R]]:
    """Each document in order, with its result of `work` on some that share its plan and fold."""
    stream = iter(documents)
    while chunk := list(islice(stream, _DOCUMENTS_AT_ONCE)):
        alike = defaultdict(list)
        for row, document in enumerate(chunk):
            alike[document.task, plans[document.task].fold(document)].append(row)
        results: dict[int, R] = {}
        for (task, fold), rows in alike.items():
            results |= zip(rows, work([chunk[x] for x in rows], plans[task], fold), strict=True)
        yield from ((document, results[row]) for row, document in enumerate(chunk))


def _answers(documents: list[ScoredDocument], plan: Plan, fold: int) -> list[dict[str, Answer]]:
    batch = Batch(documents, plan.classes)
    found: list[dict[str, Answer]] = [{} for _ in documents]
    for name, method in plan.methods_for(batch, fold).items():
        if (readable := rows_with(batch, method.reads)).any():
            part = batch.where(readable)
            records = _records(part, method.answer(part))
            for answers, record in zip(compress(found, readable), records, strict=True):
                answers[name] = record
    return found


def _prediction(
    document: ScoredDocument, answers: dict[str, Answer], route_by: str | None
) -> Prediction:
    if document.evidence is None and route_by not in answers and isinstance(document, Prediction):
        return document  # It came from another classifier, and keeps its own answer.
    chosen = route_by if route_by in answers else routing_method(answers, document.route_by)
    given = answers[chosen] if chosen else Answer(label="", confidence=0)
    answered: dict[str, object] = {
        "methods": answers,
        "method": chosen,
        "label": given.label,
        "confidence": given.confidence,
        "scores": given.scores,
        "given_scores": given_scores(document),
    }
    if given.scores:
        unscored = [label for label in document.labels if label not in given.scores]
        answered["harmless"] = next(iter(unscored), document.harmless)
        answered["multi_label"] = document.multi_label or len(given.scores) > 1
    if isinstance(document, Prediction):
        return document.model_copy(update=answered)
    return Prediction.model_validate(vars(document) | (document.model_extra or {}) | answered)


def _records(batch: Batch, answers: Answers) -> Iterator[Answer]:
    # The last bits of a sum depend on which documents share a batch; rounding hides them.
    confidences = answers.confidence.clip(0, 1).round(12).tolist()
    probs = None if answers.probs is None else _six_digits(answers.probs)
    scores = None if answers.scores is None else _named_scores(batch, answers.scores)
    for row, column in enumerate(answers.choice.tolist()):
        yield Answer(
            label=batch.label_at(row, column),
            confidence=confidences[row],
            probs=None if probs is None else probs[row][batch.columns[row]].tolist(),
            fell_back=_flag(answers.fell_back, row),
            scores=scores[row] if scores else None,
            knows_language=_flag(answers.knows_language, row),
        )


def _flag(flags: Bools | None, row: int) -> bool | None:
    return bool(flags is not None and flags[row]) or None


def _named_scores(batch: Batch, scores: Floats) -> list[dict[str, float]]:
    scored = ~np.isnan(scores[0])
    names = list(compress(batch.classes or (), scored))
    return [dict(zip(names, row, strict=True)) for row in _six_digits(scores[:, scored]).tolist()]


def _six_digits(probs: Floats) -> Floats:
    """Round to six significant digits, as formatting each number would, but far more quickly."""
    # Powers of ten are exact only up to 10²², so smaller probabilities must be formatted.
    tiny = probs < 1e-16
    scale = _POWERS_OF_TEN[5 - np.floor(np.log10(np.where(tiny, 1, probs))).astype(int)]
    rounded = np.rint(probs * scale) / scale
    rounded[tiny] = [float(f"{x:.6g}") for x in probs[tiny].tolist()]
    return rounded
