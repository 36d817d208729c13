"""The records of an export: the stored predictions, each with people's verdict."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from review_queue.db.columns import AnyRow, stamp
from review_queue.db.models import DECIDED_BY, Decision, Evidence, Item, Prediction, Run, User
from review_queue.errors import QueueError, quoted

_BATCH = 500


@dataclass(frozen=True, kw_only=True)
class Selection:
    everything: bool = False
    """Whether to include accepted items, and those that are still waiting."""
    task_id: int | None = None
    model: str | None = None
    since: datetime | None = None
    before: datetime | None = None


def known_model(session: Session, name: str) -> str:
    models = [model for model in session.scalars(select(Run.model).distinct()) if model]
    if name not in models:
        known = ", ".join(map(quoted, sorted(models))) or "not named in the predictions"
        raise QueueError(f"No prediction is from the model {quoted(name)}. The models are {known}.")
    return name


def read(session: Session, wanted: Selection) -> Iterator[dict[str, Any]]:
    """One line of a predictions file for each item, in the order in which they arrived."""
    query = select(
        *(Item.id, Item.state, Item.verdict, Item.label, Item.round, Item.changed_at),
        *(Item.audit, Item.review_probability),
    ).where(Item.purged_at.is_(None))
    if not wanted.everything:
        query = query.where(Item.state == "decided")
    if wanted.task_id is not None:
        query = query.where(Item.task_id + 0 == wanted.task_id)  # keeps the planner on the ids
    if wanted.since:
        query = query.where(Item.changed_at >= wanted.since)
    if wanted.before:
        query = query.where(Item.changed_at < wanted.before)
    connection = session.connection()
    last = 0
    while batch := connection.execute(
        query.where(Item.id > last).order_by(Item.id).limit(_BATCH)
    ).all():
        items = {item.id: item for item in batch}
        last = batch[-1].id
        votes = _votes(session, items)
        lines = (
            select(Prediction.item_id, Prediction.line, Evidence.data)
            .outerjoin(
                Evidence,
                (Evidence.item_id == Prediction.item_id)
                & (Evidence.digest == Prediction.evidence_digest),
            )
            .where(Prediction.item_id.in_(items))
        )
        if wanted.model is not None:
            lines = lines.join(Run, Run.id == Prediction.run_id).where(Run.model == wanted.model)
        # A few at a time, since one line may be megabytes long.
        lines = lines.order_by(Prediction.item_id, Prediction.run_id).execution_options(yield_per=8)
        for item_id, rows in groupby(connection.execute(lines), key=lambda row: row.item_id):
            if fields := _newest_fitting(rows, items[item_id].verdict):
                yield _record(fields, items[item_id], votes[item_id])


def _newest_fitting(rows: Iterable[AnyRow], verdict: list[str] | None) -> dict[str, Any] | None:
    """The last prediction that offers the verdict's labels; a later label set may not."""
    newest = None
    for row in rows:
        fields = json.loads(row.line) | ({"evidence": json.loads(row.data)} if row.data else {})
        if all(label in fields["labels"] for label in verdict or ()):
            newest = fields
    return newest


def _record(fields: dict[str, Any], item: AnyRow, votes: list[dict[str, Any]]) -> dict[str, Any]:
    record = {k: v for k, v in fields.items() if k not in ("gold", "gold_share")}
    final = [item.label] if item.state == "accepted" else item.verdict
    if item.verdict:
        record["gold"] = item.verdict
    if item.state != "accepted":
        # Fitting weights a label by its chance of review in the run that chose it.
        record["route"] = "review"
        record["audit"] = item.audit or bool(fields.get("audit"))
        record["review_probability"] = item.review_probability
    return record | {
        "state": item.state,
        "final": final,
        "decided_by": DECIDED_BY.get(item.state),
        "decided_at": stamp(item.changed_at) if final else None,
        "votes": votes,
    }


def _votes(session: Session, items: dict[int, AnyRow]) -> dict[int, list[dict[str, Any]]]:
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
        stands = row.round == items[row.item_id].round and row.id not in undone
        if stands and row.kind in ("label", "escalate", "ruling"):
            votes[row.item_id].append(
                {
                    "user": row.name,
                    "kind": row.kind,
                    "labels": row.labels,
                    "note": row.note,
                    "at": stamp(row.created_at),
                    "seconds": row.seconds,
                    "guess_visible": row.guess_visible,
                }
            )
    return votes
