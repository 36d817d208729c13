"""The feed of changes to items' final labels, which platforms read through the API."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, bindparam, cast, func, insert, literal_column, select
from sqlalchemy.orm import Session

from review_queue.db.bulk import BATCH_ROWS
from review_queue.db.columns import AnyRow, stamp
from review_queue.db.engine import Lock, is_postgresql
from review_queue.db.models import DECIDED_BY, EventKind, Item, Task, Verdict, final_labels
from review_queue.verdicts import history

_APPEND = insert(Verdict)
_COLUMNS = [column for column in Verdict.__table__.columns if column.key != "id"]
# Without the lock a later id could commit first, and a reader's cursor would pass the earlier.
# PostgreSQL draws the id only once the function in FROM has given its row.
_LOCK_AND_APPEND = _APPEND.from_select(
    _COLUMNS,
    select(*(cast(bindparam(x.key, type_=x.type), x.type) for x in _COLUMNS)).select_from(
        func.pg_advisory_xact_lock(literal_column(str(int(Lock.VERDICTS))))
    ),
)
_TOLD = (
    *(Item.id, Item.state, Item.verdict, Item.version, Item.revision, Item.copy_of, Item.follows),
    *(Item.label, Item.confidence, Item.scores, Item.promised, Item.method, Item.calibrator),
)
_NAMES = [column.key for column in _TOLD]
_BY_ID = select(*_TOLD).where(Item.id.in_(bindparam("ids"))).order_by(Item.id)


def publish_by_id(session: Session, item_ids: Sequence[int]) -> None:
    """Tell the feed about items that were changed in bulk."""
    for start in range(0, len(item_ids), BATCH_ROWS):
        session.flush()
        chosen = {"ids": list(item_ids[start : start + BATCH_ROWS])}
        publish(session, session.connection().execute(_BY_ID, chosen).all())


def publish(session: Session, items: Sequence[Item | AnyRow]) -> None:
    """Give each locked item an entry, and keep in its history what the entry says."""
    session.flush()
    entries, events = [], []
    for item in items:
        facts = history.standing({name: getattr(item, name) for name in _NAMES})
        event = history.event(item.id, EventKind.TOLD, labels=final_labels(item), **facts)
        events.append(event)
        entries.append(
            {name: event[name] for name in ("item_id", "labels", "created_at")}
            | {"state": item.state, "decided_by": DECIDED_BY.get(item.state)}
            | answer_of(item)
        )
    history.append(session, events)
    session.connection().execute(_LOCK_AND_APPEND if is_postgresql(session) else _APPEND, entries)


def answer_of(item: Item | Verdict | AnyRow) -> dict[str, Any]:
    """What items and entries both say of the text's version and the model's answer."""
    return {
        "version": item.version,
        "promised": bool(item.promised),
        "label": item.label or None,
        "confidence": item.confidence if item.label else None,
        "scores": item.scores or None,
    }


def since(
    session: Session, cursor: int, limit: int, task_id: int | None = None
) -> list[dict[str, Any]]:
    """The feed's entries after `cursor`, oldest first, of one task or of all."""
    wanted = Verdict.id > cursor
    if task_id is not None:
        wanted &= Item.task_id + 0 == task_id  # "+ 0" keeps the planner on the feed
    return _entries(session, wanted, limit)


def newest_cursor(session: Session) -> int:
    return session.scalar(select(func.max(Verdict.id))) or 0


def trimmed_to(session: Session, task_id: int | None) -> int:
    """The cursor of the newest entry that retention has deleted, of one task or of any."""
    newest = select(func.max(Task.trimmed_to))
    return session.scalar(newest if task_id is None else newest.where(Task.id == task_id)) or 0


def at(session: Session, cursors: Sequence[int]) -> list[dict[str, Any]]:
    """The entries that have these cursors, oldest first."""
    return _entries(session, Verdict.id.in_(cursors), len(cursors))


def _entries(session: Session, wanted: ColumnElement[bool], limit: int) -> list[dict[str, Any]]:
    rows = session.execute(
        select(Verdict, Item.key, Task.name)
        .join(Item, Item.id == Verdict.item_id)
        .join(Task, Task.id == Item.task_id)
        .where(wanted)
        .order_by(Verdict.id)
        .limit(limit)
    )
    return [
        {
            "cursor": verdict.id,
            "task": task,
            "id": key,
            "state": verdict.state,
            "final": verdict.labels,
            "decided_by": verdict.decided_by,
            "at": stamp(verdict.created_at),
            **answer_of(verdict),
        }
        for verdict, key, task in rows
    ]
