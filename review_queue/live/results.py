"""What a platform is told about an item."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from review_queue.db.columns import AnyText
from review_queue.db.models import Arrival, Item, Task
from review_queue.verdicts import feed

Name = tuple[str, str]
"""A task's name and an id."""

_KEYS, _TASK = bindparam("keys", expanding=True, type_=AnyText), bindparam("task", type_=AnyText)
_TASK_ID = select(Task.id).where(Task.name == _TASK).scalar_subquery()
# "+ 0" hides the task from the planner, which would walk all its rows.
_UNSCORED = select(Arrival.key, Arrival.version).where(
    Arrival.key.in_(_KEYS), Arrival.task_id + 0 == _TASK_ID
)
_ITEMS = select(Item).where(Item.key.in_(_KEYS), Item.task_id + 0 == _TASK_ID)

_NOTHING_YET = {
    **dict.fromkeys(("final", "decided_by", "version", "label", "confidence", "scores", "reason")),
    "promised": False,
    "purged": False,
}


def results(session: Session, names: Sequence[Name]) -> dict[Name, dict[str, Any]]:
    """The result of each of these items that the queue knows."""
    found = {}
    for task, keys in _by_task(names).items():
        for item in session.scalars(_ITEMS, {"task": task, "keys": keys}):
            found[task, item.key] = result_of(task, item)
    # An edit that waits hides the item, whose labels are for another text.
    for (task, key), version in unscored(session, names).items():
        waiting = {"task": task, "id": key, "state": "unscored"}
        found[task, key] = waiting | _NOTHING_YET | {"version": version}
    return found


def result_of(task: str, item: Item) -> dict[str, Any]:
    return {
        "task": task,
        "id": item.key,
        "state": item.state,
        "final": item.final,
        "decided_by": item.decided_by,
        **feed.answer_of(item),
        "reason": None if item.state == "accepted" else item.reason,
        "purged": item.purged_at is not None,
    }


def answers_to_post(session: Session, names: Sequence[Name]) -> list[dict[str, Any]]:
    """One result for each posted text. Nobody has read a text whose id was purged, so it is not
    given the labels of the text that had the id before."""
    found = results(session, names)
    dropped = _NOTHING_YET | {"state": "dropped", "purged": True}
    return [
        found[task, key]
        if (task, key) in found and not found[task, key]["purged"]
        else {"task": task, "id": key} | dropped
        for task, key in names
    ]


def unscored(session: Session, names: Sequence[Name]) -> dict[Name, int | None]:
    """Those that wait for a model, each with its version."""
    return {
        (task, key): version
        for task, keys in _by_task(names).items()
        for key, version in session.connection().execute(_UNSCORED, {"task": task, "keys": keys})
    }


def _by_task(names: Sequence[Name]) -> dict[str, list[str]]:
    keys = defaultdict(list)
    for task, key in names:
        keys[task].append(key)
    return keys
