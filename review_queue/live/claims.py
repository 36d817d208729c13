"""Handing unscored texts to workers, and taking back their predictions.

A worker holds its texts for as long as its heartbeat goes on, so a killed worker's texts go to
another. Each text counts its attempts, so one that brings a worker down cannot do so for ever.
"""

from collections.abc import Mapping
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
_IS_ONE_OF = Arrival.id.in_(bindparam("numbers", expanding=True))
_HOLD = (
    update(Arrival)
    .where(_IS_ONE_OF)
    .values(held_by=_WORKER, held_until=bindparam("until"), attempts=Arrival.attempts + 1)
)
_STILL_HELD = (
    select(Arrival.id, Arrival.key, Arrival.task_id, Arrival.received_at)
    .add_columns(Arrival.author, Arrival.version, Arrival.reported)
    .where(Arrival.held_by == _WORKER, _IS_ONE_OF)
    .order_by(Arrival.id)
    .with_for_update()
)
_RECEIPTS = (
    select(Item.id, Item.task_id, Item.round, Arrival.received_at)
    .join(Arrival, (Arrival.key == Item.key) & (Arrival.task_id == Item.task_id))
    .where(_IS_ONE_OF)
)
_AFTER_STORING = (
    delete(Receipt).where(Receipt.item_id.in_(_RECEIPTS.with_only_columns(Item.id))),
    insert(Receipt).from_select(["item_id", "task_id", "round", "received_at"], _RECEIPTS),
    delete(Arrival).where(_IS_ONE_OF),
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
        held = {"worker": worker_id, "until": moment + LONGEST_HOLD}
        connection.execute(_HOLD, held | {"numbers": [row.id for row in rows]})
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
    held = connection.execute(_STILL_HELD, {"worker": worker_id, "numbers": list(lines)}).all()
    if held:
        store_lines(session, [lines[row.id] for row in held], posts={x.key: x for x in held})
        for row in held:
            if row.reported:
                reports.move_to_item(session, row)
        for statement in _AFTER_STORING:
            connection.execute(statement, {"numbers": [row.id for row in held]})
    return len(held)
