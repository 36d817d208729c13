"""Erasing items' texts and evidence, while their verdicts and the figures stay."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, case, delete, exists, false, func, select, update
from sqlalchemy.orm import Session

from review_queue.db import bulk, jobs
from review_queue.db.columns import digest, now
from review_queue.db.engine import Database
from review_queue.db.models import (
    Appeal,
    Arrival,
    Bucket,
    Decision,
    Draft,
    Evidence,
    ImportedLabel,
    Item,
    ItemText,
    NearCopy,
    Prediction,
    Report,
    Revision,
    Task,
    WatchedAuthor,
)
from review_queue.db.pacing import Pace
from review_queue.errors import Busy, QueueError, quoted
from review_queue.labels.waiting import WAITS
from review_queue.tasks.keeping import NOT_RETIRED
from review_queue.verdicts import feed

Forget = Callable[[Session, Sequence[int]], None]
"""Erases what is kept of these items outside the queue, while they still have their texts."""

_UNFINISHED = Item.state.in_(("open", "disputed"))
_IS_EDIT_OF_ITEM = (Arrival.key == Item.key) & (Arrival.task_id == Item.task_id)
_HAS_ID = (Item, Arrival, ImportedLabel)


@dataclass(frozen=True, kw_only=True)
class Scope:
    """What to purge. All that is given must hold."""

    keys: Sequence[str] = ()
    author: str | None = None
    before: datetime | None = None
    task_id: int | None = None
    spare_reopened: bool = False
    """Whether to leave an item that was edited, or went back to people, since `before`."""

    def conditions(self, table: Any, *, by_age: bool = False) -> list[ColumnElement[bool]]:
        """The conditions on items, on texts that wait for a model, or on labels that wait.

        With `by_age` they are written so that the index by age finds the items.
        """
        conditions: list[ColumnElement[bool]] = []
        if table is not Arrival:
            conditions.append(Item.purged_at.is_(None) if table is Item else WAITS)
        if table is Item and by_age:
            tasks = select(Task.id) if self.task_id is None else [self.task_id]
            conditions += [NOT_RETIRED, Item.task_id.in_(tasks)]
        elif self.task_id is not None:
            conditions.append(table.task_id + 0 == self.task_id)  # keeps the planner on the ids
        if self.keys:
            conditions.append(table.key.in_(self.keys))
        if self.author is not None:
            conditions.append(false() if table is ImportedLabel else table.author == self.author)
        if self.before:
            since = Arrival.received_at if table is Arrival else table.created_at
            conditions.append(since < self.before)
            if table is not ImportedLabel:
                # Or the item would keep labels for a text that its author has replaced.
                conditions.append(~exists().where(_IS_EDIT_OF_ITEM).correlate(table))
            if table is Item and self.spare_reopened:
                again = (_UNFINISHED & (Item.round > 0)) | (Item.revision > 0)
                conditions.append(~(again & (Item.changed_at >= self.before)))
        return conditions


@dataclass(frozen=True, kw_only=True)
class Extent:
    items: int
    unfinished: int
    """Those of the items that still wait for a person."""
    unscored: int
    imported: int
    """Imported labels that wait for their text."""


def check_ids(session: Session, scope: Scope) -> None:
    """Each id must be known in exactly one task."""
    for key in scope.keys:
        owners: set[str] = set()
        for table in _HAS_ID:
            query = select(Task.name).join(table, table.task_id == Task.id).where(table.key == key)
            if table is ImportedLabel:
                query = query.where(WAITS)
            if scope.task_id is not None:
                query = query.where(Task.id == scope.task_id)
            owners.update(session.scalars(query))
        if not owners:
            raise QueueError(f"No item has the id {quoted(key)}. Nothing was purged.")
        if len(owners) > 1:
            names = ", ".join(map(quoted, sorted(owners)))
            raise QueueError(
                f"The id {quoted(key)} is in the tasks {names}. Choose one with --task."
            )


def measure(session: Session, scope: Scope) -> Extent:
    def count(table: Any) -> int:
        rows = select(func.count()).select_from(table).where(*scope.conditions(table))
        return session.execute(rows).scalar_one()

    counts = select(func.count(), func.count(case((_UNFINISHED, 1))))
    items, unfinished = session.execute(counts.where(*scope.conditions(Item))).one()
    return Extent(
        items=items, unfinished=unfinished, unscored=count(Arrival), imported=count(ImportedLabel)
    )


def purge(database: Database, scope: Scope, forget: Forget | None = None) -> int:
    """Erase in short transactions, each item whole. Returns how many items it erased."""
    jobs.finish(database)
    jobs.discard_stalled(database)
    total = 0
    with Pace(database) as pace:
        try:
            # Unscored texts go first, or a worker could turn one into an item behind our back.
            for table in (Arrival, ImportedLabel):
                _delete_rows(pace, table, scope)
            if scope.author is not None:
                with pace.write() as session:
                    _forget_author(session, scope.author, scope.task_id)
            for ids in _batches(database, scope):
                if forget:
                    with database.read() as session:
                        forget(session, ids)
                with pace.write() as session:
                    erased = _erase(session, ids, scope)
                total += erased
        except Busy as error:
            raise Busy(
                f"{error.message} Only {total:,} of the items were purged, so run it again."
            ) from None
    return total


def _forget_author(session: Session, author: str, task_id: int | None) -> None:
    """Erase the rest of what names an author: a watch, and the words of their reports on others."""
    watches = delete(WatchedAuthor).where(WatchedAuthor.author == author)
    reports = update(Report).where(Report.reporter_digest == digest(author))
    if task_id is not None:
        watches = watches.where(WatchedAuthor.task_id == task_id)
        reports = reports.where(
            exists().where(Item.id == Report.item_id, Item.task_id == task_id)
            | exists().where(Arrival.id == Report.arrival_id, Arrival.task_id == task_id)
        )
    session.connection().execute(watches)
    session.connection().execute(reports.values(reporter_digest=None, reason=""))


def _delete_rows(pace: Pace, table: Any, scope: Scope) -> None:
    some = select(table.id).where(*scope.conditions(table)).limit(bulk.BATCH_ROWS).correlate(None)
    deleted = bulk.BATCH_ROWS
    while deleted == bulk.BATCH_ROWS:
        with pace.write() as session:
            if table is ImportedLabel:  # a worker locks its arrivals first, so they go without
                bulk.begin(session)
            deleted = session.connection().execute(delete(table).where(table.id.in_(some))).rowcount


def _batches(database: Database, scope: Scope) -> Iterator[list[int]]:
    """The items' ids, found while no writer waits, in lists that hold few bytes. Each list must
    be erased before the next is asked for."""
    sizes = [
        select(func.coalesce(func.sum(func.length(column)), 0))
        .where(item_id == Item.id)
        .scalar_subquery()
        for item_id, column in (
            (Prediction.item_id, Prediction.line),
            (Evidence.item_id, Evidence.data),
        )
    ]
    wanted = scope.conditions(Item, by_age=not scope.keys and scope.author is None)
    chosen = select(Item.id, sizes[0] + sizes[1]).where(*wanted)
    while True:
        with database.read() as session:
            rows = session.execute(chosen.limit(bulk.BATCH_ROWS)).all()
        if not rows:
            return
        for batch in bulk.batches(rows, lambda row: row[1]):
            yield [row.id for row in batch]


def _erase(session: Session, chosen: list[int], scope: Scope) -> int:
    bulk.begin(session)
    connection = session.connection()
    items = connection.execute(
        select(Item.id, Item.task_id, Item.text_digest, _UNFINISHED.label("unfinished"))
        .where(Item.id.in_(chosen), *scope.conditions(Item))
        .order_by(Item.id)
        .with_for_update(key_share=True)
    ).all()
    ids = [item.id for item in items]
    earlier_texts = select(Revision.text_digest).where(Revision.item_id.in_(ids))
    texts = [*(item.text_digest for item in items), *connection.scalars(earlier_texts)]
    for table in (Prediction, Evidence, ItemText, Revision, Draft, Report, NearCopy, Bucket):
        connection.execute(delete(table).where(table.item_id.in_(ids)))
    # A note or a reason may quote the text, and a short text could be found from its digest.
    noted = update(Decision).where(Decision.item_id.in_(ids), Decision.note != "")
    connection.execute(noted.values(note=""))
    connection.execute(update(Appeal).where(Appeal.item_id.in_(ids)).values(reason=""))
    for task_id in {item.task_id for item in items}:
        same_text = ImportedLabel.text_digest.in_(texts)
        connection.execute(
            delete(ImportedLabel).where(ImportedLabel.task_id == task_id, WAITS, same_text)
        )
    connection.execute(
        update(Item)
        .where(Item.id.in_(ids))
        .values(
            state=case((_UNFINISHED, "dropped"), else_=Item.state),
            asked=False,
            purged_at=now(),
            **dict.fromkeys(("text_digest", "line_digest", "copy_digest", "author")),
            **dict.fromkeys(("pending", "held_by", "held_until")),
        )
    )
    feed.publish_by_id(session, [item.id for item in items if item.unfinished])
    return len(items)
