"""A task's items, read from the queue into arrays. No text and no evidence stays in memory."""

import json
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from harness_plugin.calibration.limits import Limits
from harness_plugin.calibration.sampling import audit_draw, side_draw
from harness_plugin.core.arrays import Floats, Ints
from harness_plugin.core.batch import evidence_of, fields_of
from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.pool import LabelLists
from harness_plugin.core.records import Prediction
from harness_plugin.core.settings import Settings
from harness_plugin.files.predictions_file import checked_prediction
from harness_plugin.learning.snapshot import Snapshot
from harness_plugin.methods.registry import METHOD_CLASSES
from harness_plugin.pipeline.queueing.calibrators import (
    QueuedTask,
    Remembered,
    StoredItem,
)
from review_queue.contract.routes import Route

_ESSENTIAL = ("format", "task", "id", "text", "labels", "label", "confidence")
_NOT_NEEDED = ("methods", "explanation", "fields", "table", "guidelines", "descriptions")
_LOOKED_AT = 50
"""From this many of the newest lines, `learn` tells what a task's lines have to learn from."""


class Row(NamedTuple):
    """What is kept of one item."""

    id: int
    arrived: float
    draw: float
    side: float
    state: str
    verdict: list[str] | None
    imported: bool
    audit: bool
    sample_rate: float | None
    run_id: int
    own: Route
    """As its line has it. The fields that follow are as the item has them now."""
    would_accept: bool
    reason: str | None
    promised: bool
    calibrator: str | None
    held_out: bool
    asked: bool


@dataclass
class _Alike:
    """The items that one model, prompt and settings have scored."""

    rows: list[Row] = field(default_factory=list)
    labels: LabelLists = field(default_factory=LabelLists)
    newest: tuple[float, int, int] = (0, 0, 0)
    line: dict[str, Any] = field(default_factory=dict)
    """The newest."""


class StoredTask:
    """The items that were scored as the newest one was. Others cannot be compared with them."""

    def __init__(self, task: QueuedTask, remembered: Remembered, audit_rate: float | None) -> None:
        self._task, self.name = task, task.name
        groups: defaultdict[str, _Alike] = defaultdict(_Alike)
        for stored in task.items(evidence=False):
            item, line, row = stored.item, stored.line, _row(task.name, stored)
            alike = groups[json.dumps(line.get("source"), sort_keys=True)]
            alike.rows.append(row)
            alike.labels.add(line["labels"])
            scored = max(row.arrived, remembered.run_times.get(item.newest_run_id, np.inf))
            if (moment := (scored, item.newest_run_id, item.id)) > alike.newest:
                alike.newest, alike.line = moment, line
        if not groups:
            raise SecondlookError(f"The task {task.name} has no texts. Run `secondlook score`.")
        source, current = max(groups.items(), key=lambda group: group[1].newest)
        if current.labels.classes is None:
            raise SecondlookError(
                f"The labels of {task.name} differ from text to text, and `learn` needs one list. "
                "Score all texts with the same labels, or use `secondlook fit`."
            )
        self.rows, self.classes = current.rows, current.labels.classes
        self.others = [row for x in groups.values() if x is not current for row in x.rows]
        self.unread: set[int] = set()
        """The items whose evidence is damaged."""
        self.newest = _prediction(current.line) or _bare(current.line)
        self._source = source
        self.audit_rates = self._audit_rates(audit_rate)
        """For each item, the rate at which it is audited though its line was not. Else 0."""

    @property
    def limits(self) -> Limits:
        """Those of the label set."""
        return Limits.of(self.newest)

    @cached_property
    def snapshot(self) -> Snapshot:
        rows = self.rows
        given = sorted({label for row in rows for label in row.verdict or ()} - {*self.classes})
        labels = [*self.classes, *given]
        column = {label: number for number, label in enumerate(labels)}
        gold = np.zeros((len(rows), len(labels)), bool)
        for number, row in enumerate(rows):
            for label in row.verdict or ():
                gold[number, column[label]] = True
        side, draw, states = (self.column(name) for name in ("side", "draw", "state"))
        _, first, copies = np.unique(side, return_index=True, return_inverse=True)
        offers = self._offers()
        return Snapshot(
            labels=labels,
            basis={
                "the model, the prompt or the settings": f"{self._source} {offers}",
                "the labels": json.dumps(self.classes),
                "always_review": json.dumps(sorted(self.newest.always_review or ())),
            },
            offers=offers,
            ids=self.column("id"),
            arrived=self.column("arrived"),
            draw=draw,
            side=side,
            first_copy=first[copies],
            decided=states == "decided",
            gold=gold,
            dropped=states == "dropped",
            disputed=states == "disputed",
            imported=self.column("imported"),
            audit=self.column("audit") | (draw < self.audit_rates),
        )

    def column(self, name: str) -> Any:
        return np.array([getattr(row, name) for row in self.rows])

    def documents(self, rows: Ints | Sequence[int]) -> Iterator[tuple[int, Prediction]]:
        """These rows with their lines and verdicts, less any that has changed since it was read."""
        wanted = {self.rows[row].id: int(row) for row in rows}
        for stored in self._task.items(sorted(wanted), evidence=True):
            line, row = stored.line, wanted[stored.item.id]
            if json.dumps(line.get("source"), sort_keys=True) != self._source:
                continue
            if side_draw(line["text"]) != self.rows[row].side:
                continue
            line |= {"gold": None, "always_review": self.newest.always_review}
            if (prediction := _prediction(line)) is None:
                self.unread.add(stored.item.id)
                prediction = _bare(line)
            prediction.gold = self.rows[row].verdict
            yield row, prediction

    def _offers(self) -> Literal["evidence", "probs", "nothing"]:
        learners = [method for method in METHOD_CLASSES.values() if method.needs_gold]
        found: Literal["probs", "nothing"] = "nothing"
        for _, document in self.documents(range(len(self.rows))[-_LOOKED_AT:]):
            evidence = evidence_of(document)
            # A model that failed on these texts still has evidence on others.
            if evidence and (
                evidence.failure or any(x.applies(fields_of(evidence)) for x in learners)
            ):
                if document.evidence:
                    return "evidence"
                found = "probs"
        return found

    def _audit_rates(self, chosen: float | None) -> Floats:
        if chosen is not None:
            return np.full(len(self.rows), chosen)
        if any(row.audit and row.sample_rate is None for row in self.rows):
            return np.zeros(len(self.rows))  # Another tool draws its own sample.
        return np.array([row.sample_rate is None for row in self.rows]) * Settings().audit_rate


def _row(task: str, stored: StoredItem) -> Row:
    item, line = stored.item, stored.line
    return Row(
        id=item.id,
        arrived=item.created_at.timestamp(),
        draw=audit_draw(task, item.key),
        side=side_draw(line["text"]),
        state=sys.intern(item.state),
        verdict=item.verdict,
        imported=item.verdict_origin is not None,
        audit=item.audit,
        sample_rate=item.sample_rate,
        run_id=item.newest_run_id,
        own=Route.of(line),
        would_accept=item.would_accept,
        reason=item.reason and sys.intern(item.reason),
        promised=item.promised,
        calibrator=item.calibrator and sys.intern(item.calibrator),
        held_out=item.held_out,
        asked=item.asked,
    )


def _prediction(line: dict[str, Any]) -> Prediction | None:
    """None where the queue took a line that has something in it which we cannot use."""
    try:
        return checked_prediction({x: line[x] for x in line if x not in _NOT_NEEDED})
    except ValueError:
        return None


def _bare(line: dict[str, Any]) -> Prediction:
    return Prediction.model_validate({name: line[name] for name in _ESSENTIAL})
