"""A task's settings and guidelines."""

from collections.abc import Sequence

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from review_queue import limits
from review_queue.db.engine import Lock, lock
from review_queue.db.models import IS_OPEN, Guidelines, Item, Task
from review_queue.errors import QueueError, quoted
from review_queue.verdicts import settling

LABEL_MODES: dict[str, bool | None] = {"auto": None, "one": False, "several": True}
"""Users' words for `Task.multi_label`."""

_EVERY = select(Task).order_by(Task.name)
_VERSIONS = (
    select(Guidelines)
    .where(Guidelines.task_id == bindparam("task"))
    .order_by(Guidelines.id.desc())
    .limit(bindparam("limit"))
)


def all_tasks(session: Session) -> Sequence[Task]:
    return session.scalars(_EVERY).all()


def task_named(session: Session, name: str) -> Task:
    if task := session.scalar(select(Task).where(Task.name == name)):
        return task
    names = ", ".join(quoted(task.name) for task in all_tasks(session))
    known = f"The tasks are: {names}." if names else "Nothing has been enqueued in this database."
    raise QueueError(f"There is no task {quoted(name)}. {known}")


def register_task(session: Session, name: str, text: str | None) -> Task:
    """The task that predictions name. Their guidelines apply until a lead writes some."""
    task = session.scalar(select(Task).where(Task.name == name))
    if task is None:
        task = Task(name=name)
        session.add(task)
        session.flush()
    current = guidelines(session, task.id)
    if text and (current is None or current.author is None):
        set_guidelines(session, task, text, author=None)
    return task


def guidelines(session: Session, task_id: int) -> Guidelines | None:
    """The version of a task's guidelines that is in force."""
    return next(iter(versions(session, task_id, limit=1)), None)


def versions(session: Session, task_id: int, limit: int = 50) -> Sequence[Guidelines]:
    """The versions of a task's guidelines, newest first."""
    return session.scalars(_VERSIONS, {"task": task_id, "limit": limit}).all()


def set_guidelines(session: Session, task: Task, text: str, *, author: str | None) -> bool:
    """Add a version, unless the text is the one in force. Returns whether one was added."""
    text = text.replace("\r\n", "\n").strip()
    if len(text) > limits.GUIDELINES_CHARACTERS:
        raise QueueError(
            f"The guidelines have {len(text):,} characters, "
            f"and the limit is {limits.GUIDELINES_CHARACTERS:,}."
        )
    lock(session, Lock.BULK)
    current = guidelines(session, task.id)
    if text == (current.text if current else ""):
        return False
    version = current.version + 1 if current else 1
    session.add(Guidelines(task_id=task.id, version=version, text=text, author=author))
    return True


def set_decisions_needed(session: Session, task: Task, needed: int) -> None:
    """Change the number, and settle the open items that now have enough. Verdicts stay."""
    if not 1 <= needed <= limits.DECISIONS:
        raise QueueError(f"The number of decisions must be from 1 to {limits.DECISIONS}.")
    lock(session, Lock.BULK)
    lowered = needed < task.decisions_needed
    task.decisions_needed = needed
    if lowered:
        ready = select(Item.id).where(Item.task_id == task.id, IS_OPEN, Item.votes >= needed)
        for item_id in session.scalars(ready.with_for_update(key_share=True)).all():
            settling.settle(session, session.get_one(Item, item_id), needed)
