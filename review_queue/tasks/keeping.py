"""For how long a task keeps its texts. `retention.expiry` carries it out."""

from datetime import timedelta

from sqlalchemy import ColumnElement, func, literal_column, select
from sqlalchemy.orm import Session

from review_queue.db.columns import now
from review_queue.db.models import Item, Task
from review_queue.errors import QueueError
from review_queue.wording import counted

NOT_RETIRED: ColumnElement[bool] = literal_column("NOT retired")
"""The condition of the index of items by age, as a planner must see it."""


def period(hours: int | None) -> str:
    if hours is None:
        return "forever"
    return counted(hours, "hour") if hours % 24 else counted(hours // 24, "day")


def erasure_warning(session: Session, task: Task, hours: int) -> str | None:
    """What keeping texts for only so many hours would erase at once, if anything."""
    if hours < 1:
        raise QueueError("A task must keep its texts for an hour at least, or forever.")
    if task.keep_hours and hours >= task.keep_hours:
        return None
    old = Item.purged_at.is_(None), Item.created_at < now() - timedelta(hours=hours)
    count = session.scalar(select(func.count()).where(NOT_RETIRED, Item.task_id == task.id, *old))
    if not count:
        return None
    return (
        f"A worker will soon erase {counted(count, 'text')} older than {period(hours)} for good, "
        "even those that still wait for a person."
    )
