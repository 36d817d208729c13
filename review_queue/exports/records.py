"""The records of an export: the stored predictions, each with people's verdict."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from typing import Any

from sqlalchemy import null, select
from sqlalchemy.orm import Session, aliased

from review_queue.calibrators.standing import standing_of
from review_queue.contract.routes import answered_labels
from review_queue.db.columns import AnyRow, stamp
from review_queue.db.models import (
    DECIDED_BY,
    Decision,
    Evidence,
    Item,
    Prediction,
    Run,
    StoredGate,
    Task,
    User,
)
from review_queue.db.predictions import decode_line
from review_queue.errors import QueueError, quoted
from review_queue.exports.routing import ROUTING_COLUMNS, show_routing
from review_queue.exports.stored_items import ITS_EVIDENCE, LINES_AT_ONCE

_BATCH = 500
_IF_ANY = ("verdict_origin", "author", "version", "copy_of")
_DOCUMENT = ("fields", "table")
_READ = aliased(Item)
_KEY_READ = select(_READ.key).where(_READ.id == Item.copy_of).scalar_subquery()
_EXPORTED = (
    *(Item.id, Item.task_id, Item.state, Item.verdict, Item.verdict_origin, Item.label, Item.round),
    *(Item.scores, Item.changed_at, Item.newest_run_id, *ROUTING_COLUMNS),
    *(Item.author, Item.version, _KEY_READ.label("copy_of")),
)


@dataclass(frozen=True, kw_only=True)
class Selection:
    everything: bool = False
    """Whether to include accepted items, and those that are still waiting."""
    task_id: int | None = None
    model: str | None = None
    since: datetime | None = None
    before: datetime | None = None
    evidence: bool = True


def known_model(session: Session, name: str) -> str:
    models = [model for model in session.scalars(select(Run.model).distinct()) if model]
    if name not in models:
        known = ", ".join(map(quoted, sorted(models))) or "not named in the predictions"
        raise QueueError(f"No prediction is from the model {quoted(name)}. The models are {known}.")
    return name


def read(session: Session, wanted: Selection) -> Iterator[dict[str, Any]]:
    """One line of a predictions file for each item, in the order in which they arrived."""
    query = select(*_EXPORTED).where(Item.purged_at.is_(None))
    if not wanted.everything:
        query = query.where(Item.state == "decided")
    if wanted.task_id is not None:
        query = query.where(Item.task_id + 0 == wanted.task_id)  # keeps the planner on the ids
    if wanted.since:
        query = query.where(Item.changed_at >= wanted.since)
    if wanted.before:
        query = query.where(Item.changed_at < wanted.before)
    tasks = {task.id: task for task in session.scalars(select(Task))}
    managed = session.scalars(select(StoredGate.task_id)).all()
    said = {x: {"guarantee": standing_of(session, tasks[x]).headline()} for x in managed}
    connection = session.connection()
    last = 0
    while batch := connection.execute(
        query.where(Item.id > last).order_by(Item.id).limit(_BATCH)
    ).all():
        items = {item.id: item for item in batch}
        last = batch[-1].id
        votes = _votes(session, items, tasks)
        lines = connection.execute(_lines(wanted).where(Prediction.item_id.in_(items)))
        for item_id, rows in groupby(lines, key=lambda row: row.item_id):
            item = items[item_id]
            if record := _newest_fitting(list(rows), item, tasks[item.task_id]):
                yield (
                    record | _outcome(item) | said.get(item.task_id, {}) | {"votes": votes[item_id]}
                )


def _lines(wanted: Selection) -> Any:
    data = Evidence.data if wanted.evidence else null().label("data")
    lines = select(Prediction.item_id, Prediction.run_id, Prediction.line, data)
    if wanted.evidence:
        lines = lines.outerjoin(Evidence, ITS_EVIDENCE)
    if wanted.model is not None:
        lines = lines.join(Run, Run.id == Prediction.run_id).where(Run.model == wanted.model)
    in_order = lines.order_by(Prediction.item_id, Prediction.run_id)
    return in_order.execution_options(yield_per=LINES_AT_ONCE)


def _newest_fitting(rows: list[AnyRow], item: AnyRow, task: Task) -> dict[str, Any] | None:
    """The last prediction that offers the verdict's labels; a later label set may not."""
    for row in reversed(rows):
        record = decode_line(row.line, task, row.data)
        if all(label in record["labels"] for label in item.verdict or ()):
            if len(rows) > 1 and record.keys().isdisjoint(_DOCUMENT):
                record |= _document_of(rows)
            show_routing(record, item, is_newest=row.run_id == item.newest_run_id)
            return record
    return None


def _document_of(rows: list[AnyRow]) -> dict[str, Any]:
    """The document's other columns, which a run that was not given them does not take away."""
    for row in reversed(rows):
        line = json.loads(row.line)
        if document := {name: line[name] for name in _DOCUMENT if name in line}:
            return document
    return {}


def _outcome(item: AnyRow) -> dict[str, Any]:
    final = answered_labels(item.label, item.scores) if item.state == "accepted" else item.verdict
    return {
        **({"gold": item.verdict} if item.verdict else {}),
        "state": item.state,
        "final": final,
        "decided_by": DECIDED_BY.get(item.state),
        "decided_at": stamp(item.changed_at) if final else None,
        **{name: x for name in _IF_ANY if (x := getattr(item, name)) is not None},
    }


def _votes(
    session: Session, items: dict[int, AnyRow], tasks: dict[int, Task]
) -> dict[int, list[dict[str, Any]]]:
    """The decisions of each item's current round, less skips and what was undone."""
    rows = session.execute(
        select(*Decision.__table__.columns, User.name)
        .join(User, User.id == Decision.user_id)
        .where(Decision.item_id.in_(items))
        .order_by(Decision.id)
    ).all()
    undone = {row.undoes for row in rows}
    votes = defaultdict(list)
    for row in rows:
        item = items[row.item_id]
        stands = row.round == item.round and row.id not in undone
        if stands and row.kind in ("label", "escalate", "ruling"):
            votes[row.item_id].append(
                {
                    "user": row.name,
                    "kind": row.kind,
                    "labels": row.labels and tasks[item.task_id].current_labels(row.labels),
                    "note": row.note,
                    "at": stamp(row.created_at),
                    "seconds": row.seconds,
                    "guess_visible": row.guess_visible,
                }
            )
    return votes
