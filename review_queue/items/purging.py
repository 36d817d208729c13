"""Erasing items' texts and evidence, while their verdicts and the figures stay."""

from array import array
from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import ColumnElement, case, delete, func, select, update
from sqlalchemy.orm import Session

from review_queue.db import bulk
from review_queue.db.columns import now
from review_queue.db.engine import Database
from review_queue.db.models import Decision, Item, ItemText, Prediction, Task
from review_queue.errors import QueueError, quoted
from review_queue.verdicts import feed

_WAITING = ("open", "disputed")


def choose(
    session: Session, *, keys: Sequence[str], before: datetime | None, task: Task | None
) -> list[ColumnElement[bool]]:
    """Conditions on the items to purge. An id must name exactly one item."""
    conditions: list[ColumnElement[bool]] = [Item.task_id == task.id] if task else []
    for key in keys:
        owners = session.scalars(select(Task.name).join(Item).where(Item.key == key, *conditions))
        names = [quoted(name) for name in owners]
        if not names:
            raise QueueError(f"No item has the id {quoted(key)}. Nothing was purged.")
        if len(names) > 1:
            raise QueueError(
                f"The id {quoted(key)} is in the tasks {', '.join(names)}. Choose one with --task."
            )
    if keys:
        conditions.append(Item.key.in_(keys))
    if before:
        conditions.append(Item.created_at < before)
    return [*conditions, Item.purged_at.is_(None)]


def count(session: Session, conditions: list[ColumnElement[bool]]) -> tuple[int, int]:
    """How many items would be purged, and how many of them still wait for a person."""
    waiting = func.count(case((Item.state.in_(_WAITING), 1)))
    total, unfinished = session.execute(select(func.count(), waiting).where(*conditions)).one()
    return total, unfinished


def purge(database: Database, conditions: list[ColumnElement[bool]]) -> int:
    total, last, dropped = 0, 0, array("q")
    chosen = select(Item.id, Item.state).where(*conditions).order_by(Item.id).limit(bulk.BATCH_ROWS)
    with database.write() as session:
        bulk.begin(session)
        connection = session.connection()
        while rows := connection.execute(
            chosen.where(Item.id > last).with_for_update(key_share=True)
        ).all():
            ids = [row.id for row in rows]
            total, last = total + len(ids), ids[-1]
            dropped.extend(row.id for row in rows if row.state in _WAITING)
            connection.execute(delete(Prediction).where(Prediction.item_id.in_(ids)))
            connection.execute(delete(ItemText).where(ItemText.item_id.in_(ids)))
            # A note may quote the text, and a short text could be found from its digest.
            connection.execute(update(Decision).where(Decision.item_id.in_(ids)).values(note=""))
            connection.execute(
                update(Item)
                .where(Item.id.in_(ids))
                .values(
                    state=case((Item.state.in_(_WAITING), "dropped"), else_=Item.state),
                    purged_at=now(),
                    **dict.fromkeys(("text_digest", "line_digest", "held_by", "held_until")),
                )
            )
        feed.publish_by_id(session, dropped)
    if database.file:
        # Old pages linger in the write-ahead log, and moved rows in the gaps of other pages.
        database.run_outside_transaction("VACUUM")
        database.run_outside_transaction("PRAGMA wal_checkpoint(TRUNCATE)")
    return total
