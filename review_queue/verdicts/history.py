"""Each item's history: what happened to it, and what the platform was told. It only grows."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import insert
from sqlalchemy.event import listens_for
from sqlalchemy.orm import Session

from review_queue.db.columns import now
from review_queue.db.models import Event, EventKind

_APPEND = insert(Event)
_POSTPONED = "events"
_OF_ANY_STATE = ("state", "version", "revision")
_OF_A_STATE = {
    "accepted": ("confidence", "method", "calibrator", "promised"),
    "decided": ("copy_of", "follows"),
}


def event(
    item_id: int,
    kind: EventKind,
    *,
    source: int | None = None,
    labels: list[str] | None = None,
    **facts: Any,
) -> dict[str, Any]:
    """A row for `append`. Facts that are None are left out."""
    return {
        "item_id": item_id,
        "kind": kind.value,
        "source": source,
        "labels": labels,
        "facts": {name: fact for name, fact in facts.items() if fact is not None} or None,
        "created_at": now(),
    }


def standing(item: Mapping[str, Any]) -> dict[str, Any]:
    """The facts about an item's final labels, from its columns, that may change later."""
    return {name: item.get(name) for name in (*_OF_ANY_STATE, *_OF_A_STATE.get(item["state"], ()))}


def append(session: Session, events: Sequence[dict[str, Any]]) -> None:
    """The items must be locked, so that each one's events are numbered in their order."""
    if rows := [*session.info.pop(_POSTPONED, ()), *events]:
        session.connection().execute(_APPEND, rows)


def append_soon(session: Session, event: dict[str, Any]) -> None:
    """With the transaction's next events, or at its end. That saves most decisions a statement."""
    session.info.setdefault(_POSTPONED, []).append(event)


@listens_for(Session, "before_commit")
def _append_the_rest(session: Session) -> None:
    append(session, ())
