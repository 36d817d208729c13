"""The groups that `--by FIELD` makes of a file's predictions."""

from collections.abc import Sequence
from typing import Any

from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.records import Prediction
from harness_plugin.core.settings import suggest
from harness_plugin.report.part import Part
from review_queue.rates import GroupTable, compare_groups, groups_of

TASK = "task"
"""Every line has this one, by which the subtasks of an lm-eval group can be told apart."""


def fields_of(prediction: Prediction) -> dict[str, Any]:
    return {TASK: prediction.task} | (prediction.fields or {})


def check_field(field: str, parts: Sequence[Part], source: str) -> None:
    known = {name for part in parts for p in part.predictions for name in fields_of(p)}
    if field not in known:
        advice = (
            "`secondlook score` keeps a table's other columns as fields, and these have none."
            if known == {TASK}
            else suggest(field, known)
        )
        raise SecondlookError(f"No prediction in {source} has the field {field!r}. {advice}")


def group_table(part: Part, field: str) -> GroupTable | None:
    """None where no line of this part has the field."""
    if not any(field in fields_of(p) for p in part.predictions):
        return None
    texts = (
        (row, groups_of(fields_of(prediction).get(field)))
        for prediction, row in zip(part.predictions, part.rows, strict=True)
        if row.calibrator == part.rates.calibrator
    )
    limited = {label for p in part.predictions for label in p.max_miss or () if label in p.labels}
    return compare_groups(texts, sorted(limited))
