"""Storing posted texts until a worker takes them."""

from collections import defaultdict
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from sqlalchemy import func, insert, select, update
from sqlalchemy.orm import Session

from review_queue.contract.spelling import tidy
from review_queue.db.columns import AnyRow, now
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
    setups = _lock_setups(session, list(by_task))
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


def backlog(session: Session, task_id: int) -> int:
    return session.scalar(select(func.count()).where(Arrival.task_id == task_id)) or 0


def try_again(session: Session, task_id: int) -> None:
    """Give the task's texts that were set aside back to the workers."""
    aside = update(Arrival).where(Arrival.task_id == task_id, IS_SET_ASIDE)
    session.connection().execute(aside.values(attempts=1, held_by=None, held_until=None))


def _lock_setups(session: Session, names: list[str]) -> dict[str, Setup]:
    """Requests for one task take turns, so that two cannot both find an id to be new."""
    rows = session.execute(
        select(Task.name, Setup)
        .join(Setup, Setup.task_id == Task.id)
        .where(Task.name.in_(names))
        .order_by(Setup.task_id)
        .with_for_update(of=Setup)
    )
    return {row[0]: row[1] for row in rows}


def _receive(session: Session, name: str, setup: Setup, posted: dict[str, Line]) -> dict[int, int]:
    """Returns the higher version of each item whose text is posted again under one."""
    # Locked before the items are read: a worker that is storing one of them has then finished.
    waiting = {
        arrival.key: arrival
        for arrival in session.scalars(
            select(Arrival)
            .where(Arrival.key.in_(posted), Arrival.task_id + 0 == setup.task_id)
            .order_by(Arrival.id)
            .with_for_update()
        )
    }
    scored = _scored_texts(session, setup.task_id, list(posted))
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
        if (count := backlog(session, setup.task_id)) >= setup.max_backlog:
            raise BacklogFull(
                f"The task {quoted(name)} has {count:,} unscored texts, and its limit is "
                f"{setup.max_backlog:,}. Nothing was stored. Send the request again later."
            )
        session.connection().execute(insert(Arrival), new)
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


def _scored_texts(session: Session, task_id: int, keys: list[str]) -> dict[str, AnyRow]:
    """The text and fields of each id that is an item already. A purged one's text is None."""
    rows = session.execute(
        select(Item.id, Item.key, Item.author, Item.version, ItemText.text, ItemText.fields)
        .outerjoin(ItemText, ItemText.item_id == Item.id)
        # "+ 0" hides the task from the planner, which would walk all its items.
        .where(Item.key.in_(keys), Item.task_id + 0 == task_id)
    )
    return {row.key: row for row in rows}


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
