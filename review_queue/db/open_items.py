"""The number of open items, at the same cost in a queue of any size."""

from contextlib import suppress

from sqlalchemy import delete, func, insert, select
from sqlalchemy.orm import Session

from review_queue.db.engine import Database
from review_queue.db.models import OpenCount
from review_queue.errors import Busy

_MOST_ROWS = 1_000  # adding up this many takes well under a millisecond


def count_open_items(database: Database) -> int:
    with database.read() as session:
        total, rows = session.execute(select(func.sum(OpenCount.change), func.count())).one()
    if rows > _MOST_ROWS:
        with suppress(Busy), database.write(durable=False) as session:
            _fold_rows(session)
    return int(total or 0)


def _fold_rows(session: Session) -> None:
    """Replace the rows by their sum. Only PostgreSQL's triggers make more than one."""
    free = select(OpenCount.id).with_for_update(skip_locked=True)
    gone = delete(OpenCount).where(OpenCount.id.in_(free)).returning(OpenCount.change).cte()
    total = select(func.coalesce(func.sum(gone.c.change), 0))
    session.execute(insert(OpenCount).from_select(["change"], total).add_cte(gone))
