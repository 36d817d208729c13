"""Handing open items to moderators, one person at a time, and counting those that are left.

The statements that run for every item are built once, since building takes longer than running.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Executable,
    Select,
    bindparam,
    delete,
    exists,
    func,
    literal_column,
    or_,
    select,
    update,
)
from sqlalchemy.orm import Session

from review_queue import limits
from review_queue.db.columns import AnyRow, Id, now
from review_queue.db.models import IS_WAITING, BarredUser, CurrentDecision, Draft, Item, Task
from review_queue.verdicts.copies import WAITS_FOR_A_COPY

COUNT_UP_TO = 1_000
"""The review page stops counting here, so that it costs the same in a queue of any size."""

_USER, _TASK = bindparam("user", type_=Id), bindparam("task", type_=Id)
_SERVING_ORDER = (Item.urgency, Item.lane, Item.priority, Item.id)
_IS_BARRED = exists().where(
    BarredUser.item_id == Item.id, BarredUser.round == Item.round, BarredUser.user_id == _USER
)
_IS_FOR_OTHERS = _IS_BARRED | WAITS_FOR_A_COPY


@dataclass(frozen=True)
class Backlog:
    """Why there is no item for someone. Counts stop at COUNT_UP_TO."""

    held: int
    skipped: int
    for_others: int


def claim(
    session: Session, user_id: int, task_id: int | None = None, lease: timedelta = limits.LEASE
) -> Item | None:
    """Lease and lock the item that this person already holds, or else the first free one."""
    item_id = claim_id(session, user_id, task_id, lease)
    return session.get(Item, item_id, populate_existing=True) if item_id else None


def claim_id(
    session: Session,
    user_id: int,
    task_id: int | None,
    lease: timedelta,
    *,
    holding_locks: bool = False,
) -> int | None:
    """As `claim`, without loading the item.

    A transaction that is already `holding_locks` waits for no row, since that could deadlock.
    """
    moment = now()
    values = {"user": user_id, "task": task_id, "now": moment, "until": moment + lease}
    session.flush()
    statement = _claim(in_task=task_id is not None, waits=not holding_locks)
    return session.connection().scalar(statement, values)


@cache
def _claim(*, in_task: bool, waits: bool) -> Executable:
    """One person holds an item at a time, however many decisions it needs.

    The lease is in the item's own row, so one statement can both test and take it.
    """
    mine = select(Item.id).where(Item.held_by == _USER).order_by(Item.held_until.desc())
    free = (
        select(Item.id)
        .where(IS_WAITING, or_(Item.held_until.is_(None), Item.held_until < bindparam("now")))
        .where(~_has_acted(), ~_IS_FOR_OTHERS)
        .order_by(*_SERVING_ORDER)
    )
    if in_task:
        # Undo leaves a draft, so it brings back an item of any task, and the filter stays.
        begun = exists().where(Draft.item_id == Item.id, Draft.user_id == _USER)
        mine = mine.where((Item.task_id + 0 == _TASK) | begun)  # + 0 keeps it on the lease index
        free = free.where(Item.task_id == _TASK)
    firsts = [
        each.limit(literal_column("1"))
        .with_for_update(skip_locked=skip, key_share=True)
        .correlate(None)
        .scalar_subquery()
        for each, skip in ((mine, not waits), (free, True))
    ]
    return (
        update(Item)
        .where(Item.id == func.coalesce(*firsts))
        .values(held_by=_USER, held_until=bindparam("until"))
        .returning(Item.id)
    )


def release(session: Session, user_id: int) -> None:
    """Give back whatever this person holds."""
    held = select(Item.id).where(Item.held_by == user_id)
    session.execute(
        update(Item)
        .where(Item.id.in_(held.with_for_update(skip_locked=True, key_share=True).correlate(None)))
        .values(held_by=None, held_until=None)
        .execution_options(synchronize_session=False)
    )


def forget_skips(session: Session, user_id: int) -> None:
    session.execute(
        delete(CurrentDecision).where(CurrentDecision.user_id == user_id, CurrentDecision.skipped)
    )


def count_open(session: Session, task_id: int | None) -> int:
    """Count the open items, stopping at COUNT_UP_TO."""
    return session.scalar(_count_all(in_task=task_id is not None), {"task": task_id})


def tasks_and_open(session: Session, task_id: int | None) -> tuple[Sequence[AnyRow], int]:
    """Every task's `id` and `name`, and what `count_open` gives, from one statement."""
    statement = _tasks_and_open(in_task=task_id is not None)
    tasks = session.connection().execute(statement, {"task": task_id}).all()
    return tasks, tasks[0].open if tasks else 0


@cache
def _tasks_and_open(*, in_task: bool) -> Executable:
    count = _count(in_task=in_task).scalar_subquery()
    return select(Task.id, Task.name, count.label("open")).order_by(Task.name)


def backlog(session: Session, user_id: int, task_id: int | None) -> Backlog:
    def count(condition: ColumnElement[bool]) -> int:
        statement = _count(condition, in_task=task_id is not None)
        return session.scalar(statement, {"user": user_id, "task": task_id})

    return Backlog(
        held=count(~_has_acted() & ~_IS_FOR_OTHERS),
        skipped=count(_has_acted(CurrentDecision.skipped.is_(True))),
        for_others=count(_has_acted(CurrentDecision.skipped.is_(False)) | _IS_FOR_OTHERS),
    )


def _count(*conditions: ColumnElement[bool], in_task: bool) -> Select[Any]:
    items = select(Item.id).where(IS_WAITING, *conditions)
    if in_task:
        items = items.where(Item.task_id == _TASK)
    some = items.order_by(*_SERVING_ORDER).limit(literal_column(str(COUNT_UP_TO))).subquery()
    return select(func.count()).select_from(some)


_count_all = cache(_count)


def _has_acted(*conditions: ColumnElement[bool]) -> ColumnElement[bool]:
    return exists().where(
        CurrentDecision.item_id == Item.id, CurrentDecision.user_id == _USER, *conditions
    )
