"""Storing posted texts until a worker takes them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from sqlalchemy import func, insert, select
from sqlalchemy.orm import Session

from review_queue.db.columns import AnyRow, now
from review_queue.db.models import Arrival, Item, ItemText, Setup, Task
from review_queue.errors import BadLine, QueueError, quoted

if TYPE_CHECKING:
    from review_queue.live.bodies import PostedText

_HALF_AN_EMOJI = re.compile("[\ud800-\udfff]")


class NoSetup(BadLine):
    """A line names a task that no model has been chosen for."""


class BacklogFull(QueueError):
    """A task holds as many unscored texts as it may."""


def receive(session: Session, texts: Mapping[int, "PostedText"]) -> None:
    """Store the texts, given by their line numbers. Of two with one id, the later counts.

    A text that the queue already has changes nothing, so a request is safe to repeat.
    """
    by_task: defaultdict[str, dict[str, PostedText]] = defaultdict(dict)
    for text in texts.values():
        by_task[text.task][text.id] = text
    setups = _lock_setups(session, list(by_task))
    for number, text in texts.items():
        if text.task not in setups:
            raise NoSetup(
                number,
                f"no model is set up for the task {quoted(text.task)}. Check its name, or run "
                "`secondlook setup`.",
            )
    for name, posted in by_task.items():
        _receive(session, name, setups[name], posted)


def backlog(session: Session, task_id: int) -> int:
    return session.scalar(select(func.count()).where(Arrival.task_id == task_id)) or 0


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


def _receive(session: Session, name: str, setup: Setup, posted: dict[str, "PostedText"]) -> None:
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
    new = []
    for key, text in posted.items():
        arrival, item = waiting.get(key), scored.get(key)
        earlier = arrival or item
        columns = _columns(text, earlier.fields if earlier else None)
        if item and (item.text is None or _reads_alike(item.text, text.text)):
            if arrival:
                session.delete(arrival)  # an edit was taken back before it was scored
        elif arrival is None:
            new.append({"task_id": setup.task_id, "key": key} | columns)
        elif not _reads_alike(arrival.text, text.text):
            for column, value in columns.items():
                setattr(arrival, column, value)
    if not new:
        return
    if (count := backlog(session, setup.task_id)) >= setup.max_backlog:
        raise BacklogFull(
            f"The task {quoted(name)} has {count:,} unscored texts, and its limit is "
            f"{setup.max_backlog:,}. Nothing was stored. Send the request again later."
        )
    session.connection().execute(insert(Arrival), new)


def _scored_texts(session: Session, task_id: int, keys: list[str]) -> dict[str, AnyRow]:
    """The text and fields of each id that is an item already. A purged one's text is None."""
    rows = session.execute(
        select(Item.key, ItemText.text, ItemText.fields)
        .outerjoin(ItemText, ItemText.item_id == Item.id)
        # "+ 0" hides the task from the planner, which would walk all its items.
        .where(Item.key.in_(keys), Item.task_id + 0 == task_id)
    )
    return {row.key: row for row in rows}


def _reads_alike(stored: str, posted: str) -> bool:
    """Stored texts are tidied, which must not make a posted text seem edited."""
    first, second = (
        unicodedata.normalize("NFC", _HALF_AN_EMOJI.sub("\ufffd", text)).split()
        for text in (stored, posted)
    )
    return first == second


def _columns(text: "PostedText", earlier_fields: dict[str, Any] | None) -> dict[str, Any]:
    """With no holder, so that a worker that is scoring an earlier wording stores nothing."""
    return {
        "text": text.text,
        "fields": earlier_fields if text.fields is None else text.fields,
        "urgency": 0.0 - (text.priority or 0),
        "received_at": now(),
        "attempts": 0,
        "held_by": None,
        "held_until": None,
        "failure": None,
    }
