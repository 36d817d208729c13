"""Handing unscored texts to workers, and taking back their predictions.

A worker holds its texts for as long as its heartbeat goes on, so a killed worker's texts go to
another. Each text counts its attempts, so one that brings a worker down cannot do so for ever.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import timedelta
from itertools import takewhile
from typing import Any

from sqlalchemy import and_, bindparam, delete, exists, insert, or_, select, update
from sqlalchemy.orm import Session

from review_queue.db.columns import AnyRow, AnyText, UtcTime, now
from review_queue.db.models import Arrival, Item, Receipt, SealedText, Setup, Worker
from review_queue.intake.storing import store_lines
from review_queue.live import reports
from review_queue.live.receiving import IS_SET_ASIDE

MOST_ATTEMPTS = 3
"""One in a batch and two alone. A restart may cut one of those short through no fault of it."""
LONGEST_HOLD = timedelta(minutes=30)
"""After this a batch goes to another worker, since a model can hang while the heartbeat goes on."""

_WORKER, _NOW = bindparam("worker", type_=AnyText), bindparam("now", type_=UtcTime)
SEALED_FOR_WORKER = and_(
    SealedText.worker_id == _WORKER, SealedText.question.is_not(None), SealedText.expires_at > _NOW
)
_FREE = ~IS_SET_ASIDE & or_(
    Arrival.held_by.is_(None),
    # A worker asks only with empty hands. It may never have heard that its last claim went through.
    Arrival.held_by == _WORKER,
    Arrival.held_until < _NOW,
    ~exists().where(Worker.id == Arrival.held_by, Worker.alive_until > _NOW),
)
_WORK = select(
    Setup.task_id,
    exists().where(Arrival.task_id == Setup.task_id, _FREE).label("posted"),
    exists().where(SealedText.task_id == Setup.task_id, SEALED_FOR_WORKER).label("sealed"),
)
_NEXT = (
    select(Arrival.__table__)
    .where(Arrival.task_id == bindparam("task"), _FREE)
    .order_by(Arrival.urgency, Arrival.id)
    .limit(bindparam("limit"))
    .with_for_update(of=Arrival.__table__, skip_locked=True)
)


@dataclass(frozen=True, kw_only=True)
class Claimed:
    """A text in a worker's hands."""

    number: int
    id: str
    text: str
    fields: dict[str, Any] | None
    priority: float
    given_up: str | None
    """Why the model must not be asked again, and the text goes to a person."""


def tasks_with_work(session: Session, worker_id: str) -> tuple[set[int], set[int]]:
    """The tasks that have posted texts for this worker, and those that have sealed ones."""
    rows = session.connection().execute(_WORK, {"worker": worker_id, "now": now()}).all()
    return {x.task_id for x in rows if x.posted}, {x.task_id for x in rows if x.sealed}


def claim(session: Session, worker_id: str, task_id: int, limit: int) -> list[Claimed]:
    """Take the task's next texts. One that has been tried before is taken alone."""
    moment, connection = now(), session.connection()
    values = {"worker": worker_id, "now": moment, "task": task_id, "limit": limit}
    free = connection.execute(_NEXT, values).all()
    rows = list(takewhile(lambda row: not row.attempts, free)) or free[:1]
    if rows:
        connection.execute(
            update(Arrival)
            .where(Arrival.id.in_([row.id for row in rows]))
            .values(
                held_by=worker_id,
                held_until=moment + LONGEST_HOLD,
                attempts=Arrival.attempts + 1,
            )
        )
    return list(map(_claimed, rows))


def _claimed(row: AnyRow) -> Claimed:
    cause = row.failure or "the worker stopped each time that it tried this text"
    return Claimed(
        number=row.id,
        id=row.key,
        text=row.text,
        fields=row.fields,
        priority=0.0 - row.urgency,
        given_up=cause if row.attempts >= MOST_ATTEMPTS else None,
    )


def hand_back(session: Session, worker_id: str, *, failure: str | None = None) -> None:
    """Free the worker's texts. Without a `failure`, the attempt is not held against them."""
    blame = {"attempts": Arrival.attempts - 1} if failure is None else {"failure": failure}
    held = select(Arrival.id).where(Arrival.held_by == worker_id).order_by(Arrival.id)
    if numbers := session.scalars(held.with_for_update()).all():
        session.connection().execute(
            update(Arrival)
            .where(Arrival.id.in_(numbers))
            .values(held_by=None, held_until=None, **blame)
        )


def finish(session: Session, worker_id: str, lines: Mapping[int, str]) -> int:
    """Turn claimed texts into items, given each one's prediction by its number.

    A text that was edited, purged or given to another worker meanwhile is left out, so each is
    stored once. Returns how many were stored.
    """
    connection = session.connection()
    held = connection.execute(
        select(Arrival.id, Arrival.task_id, Arrival.key, Arrival.received_at)
        .add_columns(Arrival.author, Arrival.version, Arrival.reported)
        .where(Arrival.held_by == worker_id, Arrival.id.in_(lines))
        .order_by(Arrival.id)
        .with_for_update()
    ).all()
    if held:
        store_lines(session, [lines[row.id] for row in held], posts={x.key: x for x in held})
        for row in held:
            if row.reported:
                reports.move_to_item(session, row)
        _write_receipts(session, held)
        connection.execute(delete(Arrival).where(Arrival.id.in_([row.id for row in held])))
    return len(held)


def _write_receipts(session: Session, arrivals: Collection[AnyRow]) -> None:
    connection = session.connection()
    received = {row.key: row.received_at for row in arrivals}
    (task_id,) = {row.task_id for row in arrivals}
    items = connection.execute(
        select(Item.id, Item.key, Item.round).where(
            Item.key.in_(received), Item.task_id + 0 == task_id
        )
    )
    receipts = [
        {"item_id": item_id, "task_id": task_id, "round": round_, "received_at": received[key]}
        for item_id, key, round_ in items
    ]
    connection.execute(delete(Receipt).where(Receipt.item_id.in_(x["item_id"] for x in receipts)))
    connection.execute(insert(Receipt), receipts)
