"""Getting erased bytes out of a SQLite file, without holding up those who work in it.

SQLite overwrites what is deleted. But old pages linger in the write-ahead log until that is
emptied, and a row that was once moved may have left a copy in the gap of another page, which only
rewriting the whole file removes.
"""

import sqlite3
import time
from contextlib import closing
from pathlib import Path
from typing import Literal

from sqlalchemy import text
from sqlalchemy.exc import DBAPIError

from review_queue import limits
from review_queue.db import sqlite
from review_queue.db.engine import Database, is_full

QUICK_REWRITE_BYTES = 16 * limits.MEGABYTE
"""Writers wait while the file is rewritten, so one that is in use must be this small."""
_LOG_TRIES = 10
_LOG_WAIT_SECONDS = 0.1  # writers wait during each try, and get as long again after it


def scrub(
    database: Database, *, rewrite: Literal["small", "unused", "always"] = "unused"
) -> str | None:
    """Returns None once the bytes are gone, or else a sentence on why some may be left.

    A small file is always rewritten. `rewrite` says which others are.
    """
    if database.file is None:
        return None
    problem = None
    try:
        at_once = rewrite == "always" or _is_small(database)
        if at_once or (rewrite == "unused" and not _is_in_use(database, database.file)):
            database.run_outside_transaction("VACUUM")
        else:
            problem = "the file is in use, and rewriting it would hold up the moderators"
        if not _empty_log(database.file):
            problem = "another program is still reading the queue as it was"
    except (DBAPIError, sqlite3.Error) as error:
        full = is_full(error) if isinstance(error, DBAPIError) else sqlite.is_full(error)
        cause = getattr(error, "orig", error)
        problem = "the disk has no room for a copy of the file" if full else str(cause)
    return problem and f"Traces of erased texts may be left in {database.file.name}: {problem}."


def _is_small(database: Database) -> bool:
    used = text(
        "SELECT (page_count - freelist_count) * page_size "
        "FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
    )
    with database.read() as session:
        return bool(session.scalar(used) <= QUICK_REWRITE_BYTES)


def _is_in_use(database: Database, file: Path) -> bool:
    """Whether another connection has the file open, as the site always does."""
    database.close()  # its own connections would count; it opens new ones as it needs them
    with closing(sqlite3.connect(file, timeout=0, isolation_level=None)) as connection:
        try:
            connection.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")
        except sqlite3.OperationalError as error:
            if sqlite.is_busy(error):
                return True
            raise
    return False


def _empty_log(file: Path) -> bool:
    with closing(sqlite3.connect(file, timeout=_LOG_WAIT_SECONDS)) as connection:
        for _ in range(_LOG_TRIES):
            connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()  # holds up nobody
            blocked, _, _ = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
            if not blocked:
                return True
            time.sleep(_LOG_WAIT_SECONDS)
    return False
