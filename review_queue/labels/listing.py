"""Which labels a task has. The lines name them, so they are read from the newest."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from review_queue.db.models import Item, LabelChange, Task
from review_queue.db.predictions import read_prediction
from review_queue.errors import QueueError, quoted
from review_queue.tasks import settings


def chosen_task(session: Session, name: str | None) -> Task:
    """The task of that name, or the only one."""
    if name is not None:
        return settings.task_named(session, name)
    tasks = settings.all_tasks(session)
    if len(tasks) == 1:
        return tasks[0]
    if not tasks:
        raise QueueError("The queue has no task yet. Score some texts, or name one with --task.")
    names = ", ".join(quoted(task.name) for task in tasks)
    raise QueueError(f"The queue has the tasks {names}. Choose one with --task.")


def newest_line(session: Session, task: Task) -> dict[str, Any]:
    """A line of the task's latest run, with today's `labels`, `synonyms` and so on; or {}."""
    latest = (
        select(Item.id, Item.newest_run_id)
        .where(Item.task_id == task.id, Item.purged_at.is_(None))
        .order_by(Item.newest_run_id.desc())
    )
    found = session.execute(latest.limit(1)).first()
    return read_prediction(session, *found) if found else {}


def labels_in_use(session: Session, task: Task) -> list[str]:
    """The labels on offer, then any others that an item's answer or verdict still has."""
    labels = [*newest_line(session, task).get("labels", ()), *task.added_labels]
    pairs = select(Item.label, Item.verdict).where(Item.task_id == task.id).distinct()
    others = {x for label, verdict in session.execute(pairs) for x in (label, *(verdict or ()))}
    return list(dict.fromkeys([*labels, *task.current_labels(others - {""})]))


def history(session: Session, task: Task) -> Sequence[LabelChange]:
    changes = select(LabelChange).where(LabelChange.task_id == task.id)
    return session.scalars(changes.order_by(LabelChange.id)).all()
