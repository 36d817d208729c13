"""Ending a PostgreSQL session that has fallen silent while others wait for its locks.

The server's own timeouts miss a client that freezes in the middle of a COPY or a pipeline, and
would also end a slow one that holds up nobody.
"""

import logging
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from sqlalchemy import text
from sqlalchemy.exc import SQLAlchemyError

from review_queue.db.engine import Database
from review_queue.db.postgresql import APPLICATION

_log = logging.getLogger(__name__)

SILENT_SECONDS = 8.0
"""Far longer than any pause inside one of our transactions."""
_LOOK_SECONDS = 2.0
_END_THEM = text(
    """
    WITH ours AS MATERIALIZED (
        SELECT * FROM pg_stat_activity WHERE datname = current_database()
        AND application_name IN (:application, current_setting('application_name'))
    )
    SELECT pid, pg_terminate_backend(pid) FROM ours
    WHERE wait_event IN ('ClientRead', 'ClientWrite')
    AND state_change < clock_timestamp() - make_interval(secs => :seconds)
    AND pid IN (SELECT unnest(pg_blocking_pids(pid)) FROM ours WHERE wait_event_type = 'Lock')
    """
)


@contextmanager
def ending_stalled_sessions(database: Database) -> Iterator[None]:
    """Watch while the block runs. The ended transaction is rolled back, as after a crash."""
    stop = threading.Event()
    if database.file is None:
        threading.Thread(target=_watch, args=(database, stop), name="stalled", daemon=True).start()
    try:
        yield
    finally:
        stop.set()


def _watch(database: Database, stop: threading.Event) -> None:
    # With a connection of its own, since every other may be waiting for the lock.
    with closing(Database(database.url, connections=1)) as own:
        while not stop.wait(_LOOK_SECONDS):
            values = {"application": APPLICATION, "seconds": SILENT_SECONDS}
            with suppress(SQLAlchemyError), own.read() as session:  # others report an outage
                for pid in session.scalars(_END_THEM, values):
                    _log.warning("Ended the silent database session %s, which held up others.", pid)
