"""Carrying out a task's retention: first its texts go, then its feed, and last its items' rows.

Each step costs as much as it removes, however long the task has been running.
"""

import logging
import secrets
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from itertools import takewhile

from sqlalchemy import delete, exists, func, select, update
from sqlalchemy.orm import Session

from review_queue.db import bulk
from review_queue.db.columns import now
from review_queue.db.engine import Database
from review_queue.db.models import (
    Base,
    Decision,
    Delivery,
    Item,
    Proposal,
    Receipt,
    RetiredCount,
    Task,
    Verdict,
    Webhook,
)
from review_queue.db.pacing import Pace
from review_queue.live.workers import RegisteredWorker
from review_queue.retention import purging, scrubbing
from review_queue.tasks.keeping import NOT_RETIRED
from review_queue.verdicts import feed
from review_queue.webhooks.sending import cause_of

_log = logging.getLogger(__name__)

EVERY_SECONDS = 600.0
_LOOK_SECONDS = 5.0
_REFERENCES = [
    key.parent
    for table in reversed(Base.metadata.sorted_tables)
    for key in table.foreign_keys
    if key.column is Item.__table__.c.id and table is not Decision.__table__
]
_COUNTS_IN_RATES = (
    Item.audit
    | Item.spot_check
    | Item.verdict.is_not(None)
    | exists().where(Decision.item_id == Item.id)
    | exists().where(Proposal.task_id == Item.task_id, Proposal.number == Item.proposal)
)


def expire(database: Database, task_id: int, forget: purging.Forget | None = None) -> int:
    """Remove what is older than the task keeps. Returns how many texts were erased."""
    with database.read() as session:
        hours = session.get_one(Task, task_id).keep_hours
    if hours is None:
        return 0
    cutoff = now() - timedelta(hours=hours)
    scope = purging.Scope(task_id=task_id, before=cutoff, spare_reopened=True)
    erased = purging.purge(database, scope, forget)
    with Pace(database) as pace:
        while entries := _old_entries(database, task_id, cutoff):
            with pace.write(durable=False) as session:
                session.connection().execute(delete(Verdict).where(Verdict.id.in_(entries)))
                session.execute(update(Task).filter_by(id=task_id).values(trimmed_to=entries[-1]))
        for ids in _finished_items(database, task_id, cutoff):
            with pace.write(durable=False) as session:
                _retire(session, task_id, ids)
    return erased


def _old_entries(database: Database, task_id: int, cutoff: datetime) -> list[int]:
    """The task's next entries of the feed that are old, and that no webhook has yet to send."""
    with database.read() as session:
        hears = Webhook.stopped_at.is_(None) & (func.coalesce(Webhook.task_id, task_id) == task_id)
        first_needed = [
            feed.newest_cursor(session),  # or SQLite would give this cursor out again
            session.scalar(select(func.min(Webhook.cursor) + 1).where(hears)),
            session.scalar(select(func.min(Delivery.verdict_id)).join(Webhook).where(hears)),
        ]
        rows = session.execute(
            select(Verdict.id, Verdict.created_at)
            .join(Item, Item.id == Verdict.item_id)
            .where(Item.task_id + 0 == task_id)  # "+ 0" keeps the planner on the feed
            .where(Verdict.id > feed.trimmed_to(session, task_id))
            .where(Verdict.id < min(cursor for cursor in first_needed if cursor is not None))
            .order_by(Verdict.id)
            .limit(bulk.BATCH_ROWS)
        ).all()
    return [row.id for row in takewhile(lambda row: row.created_at < cutoff, rows)]


def _finished_items(database: Database, task_id: int, cutoff: datetime) -> Iterator[list[int]]:
    """Old items that have neither a text nor an entry in the feed."""
    erased = NOT_RETIRED, Item.task_id == task_id, Item.purged_at.is_not(None)
    finished = (
        select(Item.id, Item.purged_at)
        .where(*erased, Item.created_at < cutoff, ~exists().where(Verdict.item_id == Item.id))
        .order_by(Item.purged_at)
        .limit(bulk.BATCH_ROWS)
    )
    rest = finished
    while True:
        with database.read() as session:
            rows = session.execute(rest).all()
        if not rows:
            return
        yield [row.id for row in rows]
        rest = finished.where(Item.purged_at >= rows[-1].purged_at)


def _retire(session: Session, task_id: int, ids: list[int]) -> None:
    """Delete the items but for their count. One that a rate or a proof rests on stays, under no
    id of the platform's."""
    bulk.begin(session)
    connection = session.connection()
    # New items are numbered from the newest, so that one stays too.
    stays = _COUNTS_IN_RATES | (Item.id == bulk.last_item_id(session))
    rows = connection.execute(
        select(Item.id, Item.state, stays.label("stays"))
        .where(Item.id.in_(ids), ~exists().where(Verdict.item_id == Item.id))
        .order_by(Item.id)
        .with_for_update(of=Item)
    ).all()
    kept, gone = [row.id for row in rows if row.stays], [row for row in rows if not row.stays]
    bulk.update_items(
        session,
        [{"id": x, "key": f"expired-{secrets.token_hex(8)}", "retired": True} for x in kept],
    )
    connection.execute(delete(Receipt).where(Receipt.item_id.in_(kept)))
    for column in (*_REFERENCES, Item.__table__.c.id):
        connection.execute(delete(column.table).where(column.in_([row.id for row in gone])))
    for state, count in Counter(row.state for row in gone).items():
        total = session.get(RetiredCount, (task_id, state))
        total = total or RetiredCount(task_id=task_id, state=state, items=0)
        total.items += count
        session.add(total)


@contextmanager
def expiring_in_background(
    database: Database,
    worker: RegisteredWorker,
    takes: Callable[[str], bool],
    forget: purging.Forget,
) -> Iterator[None]:
    """While the block runs, carry out the retention of each task that the worker `takes`."""
    stop = threading.Event()
    due: dict[tuple[int, int | None], float] = {}

    def look() -> None:
        with database.read() as session:
            periods = select(Task.id, Task.name, Task.keep_hours).where(Task.keep_hours > 0)
            tasks = [task for task in session.execute(periods) if takes(task.name)]
        for task_id, name, hours in tasks:
            if time.monotonic() >= due.get((task_id, hours), 0):
                due[task_id, hours] = time.monotonic() + EVERY_SECONDS
                if worker.acquire_lock(f"retention {task_id}"):
                    worker.report(name, "retention", _problem_of(database, task_id, name, forget))

    def run() -> None:
        while not stop.is_set():
            try:
                look()
            except Exception as error:
                _log.error("Cannot look after retention: %s", cause_of(error))
            stop.wait(_LOOK_SECONDS)

    thread = threading.Thread(target=run, name="retention", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(1)  # The next run takes up what this one leaves.


def _problem_of(database: Database, task_id: int, name: str, forget: purging.Forget) -> str | None:
    try:
        if erased := expire(database, task_id, forget):
            scrubbing.scrub(database, rewrite="small")
            _log.info("Retention erased %s texts of the task %r.", f"{erased:,}", name)
    except Exception as error:
        return f"Old texts of the task {name!r} could not be erased: {cause_of(error)}"
    return None
