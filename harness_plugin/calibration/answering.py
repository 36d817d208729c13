"""Runs methods over predictions and writes their answers into them."""

from collections.abc import Mapping
from functools import cache
from typing import TypeVar

from harness_plugin.calibration.routing import routing_method
from harness_plugin.core.batch import Batch, rows_with
from harness_plugin.core.records import Answer, Record
from harness_plugin.methods import Answers, Method

R = TypeVar("R", bound=Record)


def fill(batch: Batch, methods: Mapping[str, Method], route_by: str | None) -> None:
    """Set `methods`, `label`, `confidence` and `method`. A prediction without evidence came from
    another classifier, and keeps its own answer."""
    for prediction in batch.predictions:
        if prediction.evidence is not None:
            prediction.methods = {}
    for name, method in methods.items():
        rows = rows_with(batch, method.reads)
        if rows.any():
            part = batch.where(rows)
            _record(part, name, method.answer(part))
    for prediction in batch.predictions:
        if prediction.evidence is None:
            continue
        answers = prediction.methods
        chosen = route_by if route_by in answers else routing_method(answers, prediction.route_by)
        prediction.method = chosen
        prediction.label = answers[chosen].label if chosen else ""
        prediction.confidence = answers[chosen].confidence if chosen else 0.0


def slim(record: R) -> R:
    """Pydantic gives each record its own set of field names, which is 40% of its memory. A run
    holds some twenty records for each document, so they share one."""
    record.__pydantic_fields_set__ = _field_names(type(record))
    return record


@cache
def _field_names(kind: type[Record]) -> set[str]:
    return set(kind.model_fields)


def _record(batch: Batch, name: str, answers: Answers) -> None:
    # The last bits of a sum depend on which documents share a batch; rounding hides them.
    confidence = answers.confidence.clip(0, 1).round(12).tolist()
    for row, prediction in enumerate(batch.predictions):
        probs = None
        if answers.probs is not None:
            probs = [float(f"{x:.6g}") for x in answers.probs[row, batch.columns[row]].tolist()]
        answer = Answer(
            label=batch.label_at(row, answers.choice[row]),
            confidence=confidence[row],
            probs=probs,
            fell_back=bool(answers.fell_back is not None and answers.fell_back[row]) or None,
        )
        prediction.methods[name] = slim(answer)
