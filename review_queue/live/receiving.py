"""Storing posted texts until a worker takes them."""

from collections import defaultdict
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from sqlalchemy import bindparam, func, insert, select, update
from sqlalchemy.orm import Session

from review_queue.contract.spelling import tidy
from review_queue.db.columns import AnyRow, AnyText, Id, now
from review_queue.db.engine import Lock, lock
from review_queue.db.models import Arrival, Item, ItemText, Setup, Task
from review_queue.errors import BadLine, Conflict, QueueError, quoted
from review_queue.verdicts import feed

if TYPE_CHECKING:
    from review_queue.live.bodies import PostedText

Line = tuple[int, "PostedText"]
"""A posted text with the number of its line."""

SET_ASIDE_AFTER = 5
"""A worker's attempts at a text. The last two only tried to store it for a person."""
IS_SET_ASIDE = Arrival.attempts >= SET_ASIDE_AFTER

# These are built once, since building a statement takes longer than running it.
_KEYS, _TASK = bindparam("keys", expanding=True, type_=AnyText), bindparam("task", type_=Id)
_LOCK_SETUPS = (
    select(Task.name, Setup.task_id, Setup.max_backlog)
    .join(Setup, Setup.task_id == Task.id)
    .where(Task.name.in_(_KEYS))
    .order_by(Setup.task_id)
    .with_for_update(of=Setup)
)
# "+ 0" hides the task from the planner, which would walk all its rows.
_LOCK_ARRIVALS = (
    select(Arrival)
    .where(Arrival.key.in_(_KEYS), Arrival.task_id + 0 == _TASK)
    .order_by(Arrival.id)
    .with_for_update()
)
_SCORED = (
    select(Item.id, Item.key, Item.author, Item.version, ItemText.text, ItemText.fields)
    .outerjoin(ItemText, ItemText.item_id == Item.id)
    .where(Item.key.in_(_KEYS), Item.task_id + 0 == _TASK)
)
_BACKLOG = select(func.count()).where(Arrival.task_id == _TASK)
_ADD = insert(Arrival)


class NoSetup(BadLine):
    """A line names a task that no model has been chosen for."""


class BacklogFull(QueueError):
    """A task holds as many unscored texts as it may."""


def receive(session: Session, texts: Mapping[int, "PostedText"]) -> None:
    """Store the texts, given by their line numbers.

    Of two with one id, the higher version counts, or else the later. A text that the queue already
    has, or an older version, changes nothing, so a request is safe to repeat however late.
    """
    by_task: defaultdict[str, dict[str, Line]] = defaultdict(dict)
    for number, text in texts.items():
        rival = by_task[text.task].get(text.id)
        if rival is None or not _is_older(text, rival[1].version):
            by_task[text.task][text.id] = number, text
    # Requests for one task take turns, so that two cannot both find an id to be new.
    locked = session.connection().execute(_LOCK_SETUPS, {"keys": list(by_task)})
    setups = {setup.name: setup for setup in locked}
    for number, text in texts.items():
        if text.task not in setups:
            raise NoSetup(
                number,
                f"no model is set up for the task {quoted(text.task)}. Check its name, or run "
                "`secondlook setup`.",
            )
    renumbered: dict[int, int] = {}
    for name, posted in by_task.items():
        renumbered |= _receive(session, name, setups[name], posted)
    if renumbered:
        _renumber(session, renumbered)


def try_again(session: Session, task_id: int) -> None:
    """Give the task's texts that were set aside back to the workers."""
    aside = update(Arrival).where(Arrival.task_id == task_id, IS_SET_ASIDE)
    session.connection().execute(aside.values(attempts=1, held_by=None, held_until=None))


def _receive(session: Session, name: str, setup: AnyRow, posted: dict[str, Line]) -> dict[int, int]:
    """Returns the higher version of each item whose text is posted again under one."""
    # Locked before the items are read: a worker that is storing one of them has then finished.
    wanted = {"keys": list(posted), "task": setup.task_id}
    waiting = {arrival.key: arrival for arrival in session.scalars(_LOCK_ARRIVALS, wanted)}
    # A purged item's text is None.
    scored = {item.key: item for item in session.connection().execute(_SCORED, wanted)}
    new, renumbered = [], {}
    for key, (number, text) in posted.items():
        arrival, item = waiting.get(key), scored.get(key)
        earlier = arrival or item
        if earlier and _is_stale(number, text, earlier):
            continue
        columns = _columns(text, earlier)
        if item and (item.text is None or _reads_alike(item.text, text.text)):
            if arrival:
                session.delete(arrival)  # an edit was taken back before it was scored
            if item.text is not None and columns["version"] != item.version:
                renumbered[item.id] = columns["version"]
        elif arrival is None:
            new.append({"task_id": setup.task_id, "key": key} | columns)
        elif _reads_alike(arrival.text, text.text):
            arrival.version = columns["version"]
        else:
            for column, value in columns.items():
                setattr(arrival, column, value)
    if new:
        if (count := session.connection().scalar(_BACKLOG, wanted)) >= setup.max_backlog:
            raise BacklogFull(
                f"The task {quoted(name)} has {count:,} unscored texts, and its limit is "
                f"{setup.max_backlog:,}. Nothing was stored. Send the request again later."
            )
        session.connection().execute(_ADD, new)
    return renumbered


def _is_older(text: "PostedText", known: int | None) -> bool:
    return text.version is not None and known is not None and text.version < known


def _is_stale(number: int, text: "PostedText", earlier: AnyRow) -> bool:
    same_version = text.version is not None and text.version == earlier.version
    if same_version and earlier.text is not None and not _reads_alike(earlier.text, text.text):
        raise Conflict(
            number,
            f"version {text.version} of id {quoted(text.id)} is already stored with other text. "
            "Give each edit a higher version.",
        )
    return _is_older(text, earlier.version)


def _renumber(session: Session, versions: dict[int, int]) -> None:
    """A platform waits for a verdict on its newest version, so the feed repeats the labels."""
    lock(session, Lock.BULK)
    items = select(Item).where(Item.id.in_(versions)).order_by(Item.id)
    locked = session.scalars(items.with_for_update(key_share=True)).all()
    for item in locked:
        item.version = versions[item.id]
    feed.publish_by_id(session, [item.id for item in locked if item.final is not None])


def _reads_alike(stored: str, posted: str) -> bool:
    """Stored texts are tidied, which must not make a posted text seem edited."""
    return tidy(stored).split() == tidy(posted).split()


def _columns(text: "PostedText", earlier: AnyRow | None) -> dict[str, Any]:
    """With no holder, so that a worker that is scoring an earlier wording stores nothing."""
    given = {"fields": text.fields, "author": text.author, "version": text.version}
    return {
        **{name: getattr(earlier, name, None) if x is None else x for name, x in given.items()},
        "text": text.text,
        "urgency": 0.0 - (text.priority or 0),
        "received_at": now(),
        "attempts": 0,
        "held_by": None,
        "held_until": None,
        "failure": None,
    }
