"""A task's settings and guidelines."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import bindparam, func, select
from sqlalchemy.orm import Session

from review_queue import limits
from review_queue.calibrators import history
from review_queue.db.columns import AnyRow
from review_queue.db.engine import Database, Lock, lock
from review_queue.db.models import IS_WAITING, Guidelines, Item, ItemText, Learning, Task
from review_queue.db.predictions import read_prediction
from review_queue.errors import QueueError, quoted
from review_queue.verdicts import settling
from review_queue.wording import counted

LABEL_MODES: dict[str, bool | None] = {"auto": None, "one": False, "several": True}
"""Users' words for `Task.multi_label`."""

_SETTLED_AT_ONCE = 100
"""So few are settled in one transaction that no decision waits noticeably for it."""
_ITEMS_FOR_COLUMNS = 200
"""The names of a task's fields are gathered from this many items."""
_EVERY = select(Task).order_by(Task.name)
_NAMED = select(Task).where(Task.name == bindparam("name"))
_VERSIONS = (
    select(Guidelines)
    .where(Guidelines.task_id == bindparam("task"))
    .order_by(Guidelines.id.desc())
    .limit(bindparam("limit"))
)


def all_tasks(session: Session) -> Sequence[Task]:
    return session.scalars(_EVERY).all()


def find_task(session: Session, name: str) -> Task | None:
    return session.scalar(_NAMED, {"name": name})


def task_named(session: Session, name: str) -> Task:
    if task := find_task(session, name):
        return task
    names = ", ".join(quoted(task.name) for task in all_tasks(session))
    known = f"The tasks are: {names}." if names else "Nothing has been enqueued in this database."
    raise QueueError(f"There is no task {quoted(name)}. {known}")


def register_task(session: Session, name: str, text: str | None) -> Task:
    """The task that predictions name. Their guidelines apply until a lead writes some."""
    task = find_task(session, name)
    if task is None:
        task = Task(name=name)
        session.add(task)
        session.flush()
    if text and ((current := guidelines(session, task.id)) is None or current.author is None):
        set_guidelines(session, task, text, author=None, rules_changed=current is not None)
    return task


def guidelines(session: Session, task_id: int) -> Guidelines | None:
    """The version of a task's guidelines that is in force."""
    return next(iter(versions(session, task_id, limit=1)), None)


def versions(session: Session, task_id: int, limit: int = 50) -> Sequence[Guidelines]:
    """The versions of a task's guidelines, newest first."""
    return session.scalars(_VERSIONS, {"task": task_id, "limit": limit}).all()


def set_guidelines(
    session: Session, task: Task, text: str, *, author: str | None, rules_changed: bool = True
) -> bool:
    """Add a version, unless the text is the one in force. Returns whether one was added.

    Unless a lead says that the rules are the same, a proof starts anew.
    """
    text = text.replace("\r\n", "\n").strip()
    if len(text) > limits.GUIDELINES_CHARACTERS:
        raise QueueError(
            f"The guidelines have {len(text):,} characters, "
            f"and the limit is {limits.GUIDELINES_CHARACTERS:,}."
        )
    session.execute(select(Task.id).where(Task.id == task.id).with_for_update(key_share=True))
    current = guidelines(session, task.id)
    if text == (current.text if current else ""):
        return False
    version = current.version + 1 if current else 1
    session.add(Guidelines(task_id=task.id, version=version, text=text, author=author))
    if rules_changed:
        history.change_rules(session, task.id)
    return True


def has_proof(session: Session, task: Task) -> bool:
    """Whether a change of the rules would cost anything."""
    return session.get(Learning, task.id) is not None


def columns(session: Session, task: Task) -> tuple[list[str], list[str]]:
    """The names of the fields that the task's latest items have, and of those that are shown."""
    latest = [item.id for item in _latest(session, task)]
    fields = select(ItemText.fields).where(ItemText.item_id.in_(latest))
    names = [name for each in session.scalars(fields) for name in each or ()]
    shown = shown_columns(session, task)
    return list(dict.fromkeys(shown + names)), shown


def shown_columns(session: Session, task: Task) -> list[str]:
    if task.show_columns is not None:
        return task.show_columns
    one_of_each_run = {item.newest_run_id: item.id for item in _latest(session, task)}
    lines = [read_prediction(session, item, run) for run, item in one_of_each_run.items()]
    return list(dict.fromkeys(x for y in lines for x in task.shown_fields(y.get("show_columns"))))


def _latest(session: Session, task: Task) -> Sequence[AnyRow]:
    kept = select(Item.id, Item.newest_run_id).where(Item.purged_at.is_(None))
    of_task = kept.where(Item.task_id + 0 == task.id).order_by(Item.id.desc())
    return session.execute(of_task.limit(_ITEMS_FOR_COLUMNS)).all()


def lock_task(session: Session, task_id: int) -> Task | None:
    """The task as it is now, which nobody else can change until the transaction ends."""
    return session.get(Task, task_id, with_for_update={"key_share": True}, populate_existing=True)


def set_decisions_needed(task: Task, needed: int) -> None:
    """Verdicts stay. After the commit, call `settle_ready` for the items that now have enough."""
    if not 1 <= needed <= limits.DECISIONS:
        raise QueueError(f"The number of decisions must be from 1 to {limits.DECISIONS}.")
    task.decisions_needed = needed


def set_second_opinions(task: Task, share: float) -> None:
    if not 0 <= share <= 1:
        raise QueueError("The share of second opinions must be from 0% to 100%.")
    task.second_opinions = share


def lowering_warning(session: Session, task: Task, needed: int) -> str | None:
    """What asking for only `needed` decisions would settle at once, if anything."""
    if not 1 <= needed < task.decisions_needed:
        return None
    ballots = session.scalars(select(Item.ballots).where(*_ready(task.id, needed))).all()
    if not ballots:
        return None
    differing = sum(1 for each in ballots if each and each[0] != each[-1])
    return (
        f"Going from {task.decisions_needed} decisions to {needed} settles "
        f"{counted(len(ballots), 'open item')} at once, with the decisions given so far: "
        f"{len(ballots) - differing:,} will be final, and {differing:,} will go to a lead."
    )


def settle_ready(database: Database, task_id: int) -> int:
    """Settle the open items that have all the decisions that the task asks for, and count them."""
    with database.read() as session:
        needed = session.get_one(Task, task_id).decisions_needed
        ready = session.scalars(select(Item.id).where(*_ready(task_id, needed))).all()
    settled = 0
    for start in range(0, len(ready), _SETTLED_AT_ONCE):
        batch = select(Item).where(Item.id.in_(ready[start : start + _SETTLED_AT_ONCE]))
        with database.write() as session:
            lock(session, Lock.BULK)
            needed = session.get_one(Task, task_id).decisions_needed
            locked = session.scalars(batch.order_by(Item.id).with_for_update(key_share=True))
            for item in locked.all():
                if item.waits and item.verdict is None and item.votes >= needed:
                    settling.settle(session, item, needed)
                    settled += 1
    with database.write() as session:
        settling.hand_over_stuck_appeals(session)
    return settled


def _ready(task_id: int, needed: int) -> tuple[Any, ...]:
    return Item.task_id == task_id, IS_WAITING, Item.verdict.is_(None), Item.votes >= needed


def count_people(session: Session) -> int:
    """How many people can log in, and so can give an item a decision."""
    return session.scalar(select(func.count()).where(settling.CAN_LOG_IN)) or 0


def shortage(task: Task, people: int) -> str | None:
    """A warning if the task asks for more decisions than `people` can give."""
    if task.decisions_needed <= max(people, 1):
        return None
    return (
        f"“{task.name}” needs {task.decisions_needed} decisions for each item, and only "
        f"{people} {'person' if people == 1 else 'people'} can log in. Its items stay open until "
        "you add people, ask for fewer decisions, or rule on them."
    )


def shortages(session: Session) -> list[str]:
    people = count_people(session)
    return list(filter(None, (shortage(task, people) for task in all_tasks(session))))
