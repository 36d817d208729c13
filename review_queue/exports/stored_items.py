"""Reading many items with their lines, a batch at a time."""

from collections import namedtuple
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from sqlalchemy import null, select

from review_queue.db import bulk, jobs
from review_queue.db.columns import AnyRow
from review_queue.db.engine import Database
from review_queue.db.models import Evidence, Item, Prediction, Task
from review_queue.db.predictions import decode_line

LINES_AT_ONCE = 64  # few, since one line may be megabytes long
ITS_EVIDENCE = (Evidence.item_id == Prediction.item_id) & (
    Evidence.digest == Prediction.evidence_digest
)


class StoredItem(NamedTuple):
    item: AnyRow
    """Every column of the item, by name."""
    line: dict[str, Any]
    """Its newest line as it was enqueued, but for today's labels. `item` has the newest routing."""


def read_items(
    database: Database, task: Task, *, evidence: bool, ids: Iterable[int]
) -> Iterator[StoredItem]:
    """By id, from one snapshot, and with the labels that `task` knows. None is purged."""
    newest = (Prediction.item_id == Item.id) & (Prediction.run_id == Item.newest_run_id)
    data = Evidence.data if evidence else null().label("data")
    query = select(Item.__table__, Prediction.line, data).join(Prediction, newest)
    if evidence:
        query = query.outerjoin(Evidence, ITS_EVIDENCE)
    # "+ 0" keeps the planner on the ids, so that nothing has to be sorted.
    query = query.where(Item.task_id + 0 == task.id).order_by(Item.id)
    query = query.execution_options(yield_per=LINES_AT_ONCE)
    chosen = bulk.batches(sorted(set(ids)), lambda _: 0)
    queries = (query.where(Item.id.in_(batch)) for batch in chosen)
    with jobs.read_between(database) as session:
        for each in queries:
            for row in session.connection().execute(each):
                item = _ItemRow._make(row[:-2])
                yield StoredItem(item, decode_line(row.line, task, row.data))


# A row that held the line as well would keep it in memory for as long as the item is kept.
_ItemRow = namedtuple("_ItemRow", Item.__table__.columns.keys())  # type: ignore[misc]
