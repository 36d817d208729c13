"""Handing open items to moderators, one person at a time, and counting those that are left.

The statements that run for every item are built once, since building takes longer than running.
"""

from dataclasses import dataclass
from datetime import timedelta
from functools import cache

from sqlalchemy import (
    ColumnElement,
    Executable,
    bindparam,
    delete,
    exists,
    func,
    or_,
    select,
    update,
)
from sqlalchemy.orm import Session

from review_queue import limits
from review_queue.db.columns import Id, now
from review_queue.db.models import IS_OPEN, CurrentDecision, Item

COUNT_UP_TO = 1_000
"""The review page stops counting here, so that it costs the same in a queue of any size."""

_USER, _TASK = bindparam("user", type_=Id), bindparam("task", type_=Id)


@dataclass(frozen=True)
class Backlog:
    """Why there is no item for someone. Counts stop at COUNT_UP_TO."""

    held: int
    skipped: int
    for_others: int


def claim(
    session: Session, user_id: int, task_id: int | None = None, lease: timedelta = limits.LEASE
) -> Item | None:
    """Lease the item that this person already holds, or else the most doubtful free one."""
    moment = now()
    values = {"user": user_id, "task": task_id, "now": moment, "until": moment + lease}
    for statement in _claims(in_task=task_id is not None):
        if item := session.scalar(statement, values):
            return item
    return None


@cache
def _claims(*, in_task: bool) -> list[Executable]:
    """The statements that lease this person's own item, and the first free one.

    One person holds an item at a time, however many decisions it needs. The lease is in the
    item's own row, so one statement can both test and take it.
    """
    mine = select(Item.id).where(Item.held_by == _USER).order_by(Item.held_until.desc())
    free = (
        select(Item.id)
        .where(IS_OPEN, or_(Item.held_until.is_(None), Item.held_until < bindparam("now")))
        .where(~_has_acted())
        .order_by(Item.priority, Item.id)
    )
    if in_task:
        mine = mine.where(Item.task_id + 0 == _TASK)  # keeps the planner on the lease index
        free = free.where(Item.task_id == _TASK)
    firsts = [x.limit(1).with_for_update(skip_locked=True, key_share=True) for x in (mine, free)]
    return [
        update(Item)
        .where(Item.id == first.correlate(None).scalar_subquery())
        .values(held_by=_USER, held_until=bindparam("until"))
        .returning(Item)
        .execution_options(synchronize_session=False, populate_existing=True, dml_strategy="orm")
        for first in firsts
    ]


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


def backlog(session: Session, user_id: int, task_id: int | None) -> Backlog:
    def count(condition: ColumnElement[bool]) -> int:
        statement = _count(condition, in_task=task_id is not None)
        return session.scalar(statement, {"user": user_id, "task": task_id})

    return Backlog(
        held=count(~_has_acted()),
        skipped=count(_has_acted(CurrentDecision.skipped.is_(True))),
        for_others=count(_has_acted(CurrentDecision.skipped.is_(False))),
    )


def _count(*conditions: ColumnElement[bool], in_task: bool) -> Executable:
    items = select(Item.id).where(IS_OPEN, *conditions)
    if in_task:
        items = items.where(Item.task_id == _TASK)
    some = items.order_by(Item.priority, Item.id).limit(COUNT_UP_TO).subquery()
    return select(func.count()).select_from(some)


_count_all = cache(_count)


def _has_acted(*conditions: ColumnElement[bool]) -> ColumnElement[bool]:
    return exists().where(
        CurrentDecision.item_id == Item.id, CurrentDecision.user_id == _USER, *conditions
    )
