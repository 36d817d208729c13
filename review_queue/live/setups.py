"""Each task's setup: what a worker needs to score its texts. The queue reads only its labels."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import exists, or_, select
from sqlalchemy.orm import Session

from review_queue.calibrators import history
from review_queue.db.models import Arrival, Receipt, SealedText, Setup, Task
from review_queue.live import receiving
from review_queue.tasks import settings

DEFAULT_BACKLOG = 50_000
"""Unscored texts that a task may hold. It is a few hours of a busy site, and quick to count."""


@dataclass(frozen=True)
class StoredSetup:
    task_id: int
    version: int
    max_backlog: int
    has_texts: bool
    """Whether a text has ever been posted to the task."""


def remember(
    session: Session, name: str, content: dict[str, Any], *, max_backlog: int | None = None
) -> bool:
    """Store a task's setup, and the task if it is new. Returns whether the content changed."""
    task = settings.register_task(session, name, None)
    # The task's row is the lock, since a first setup has no row of its own yet.
    session.refresh(task, with_for_update={"key_share": True})
    history.require_guarantee(session, task.id)
    setup = session.get(Setup, task.id)
    if setup is None:
        setup = Setup(task_id=task.id, content=None, version=0, max_backlog=DEFAULT_BACKLOG)
    changed = setup.content != content
    if changed:
        setup.content, setup.version = content, setup.version + 1
    if max_backlog is not None:
        setup.max_backlog = max_backlog
    session.add(setup)
    receiving.try_again(session, task.id)
    return changed


def every_setup(session: Session) -> dict[str, StoredSetup]:
    """By the task's name, without the contents."""
    tables = (Arrival, Receipt, SealedText)
    has_texts = or_(*(exists().where(table.task_id == Setup.task_id) for table in tables))
    rows = session.execute(
        select(Task.name, Setup.task_id, Setup.version, Setup.max_backlog, has_texts)
        .join(Setup, Setup.task_id == Task.id)
        .order_by(Task.name)
    )
    return {row.name: StoredSetup(*row[1:]) for row in rows}


def content_of(session: Session, name: str) -> dict[str, Any]:
    return session.scalars(select(Setup.content).join(Task).where(Task.name == name)).one()
