"""Connecting to a SQLite file that several threads and processes write to."""

import shutil
import sqlite3
import time
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event
from sqlalchemy.exc import OperationalError

from review_queue import limits
from review_queue.errors import QueueError

OLDEST = (3, 35)
"""The first version with RETURNING, by which one statement claims an item."""
POLL_SECONDS = 0.003
"""SQLite's own waiting soon looks only ten times a second, and would miss a long job's pauses."""
_NO_ROOM = ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE")


def engine(url: URL, file: Path, wait_seconds: float, connections: int) -> Engine:
    if sqlite3.sqlite_version_info < OLDEST:
        raise QueueError(
            f"The queue needs SQLite {'.'.join(map(str, OLDEST))} or newer, and this Python has "
            f"{sqlite3.sqlite_version}. Use a Python that has a newer one, or PostgreSQL."
        )
    try:
        if not file.exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            file.touch(mode=0o600)  # it will hold users' texts and password hashes
    except (OSError, ValueError) as error:
        raise QueueError(
            f"Cannot create the queue at {file}: {error}. Name another path."
        ) from None
    pool = create_engine(
        url,
        pool_size=connections,
        hide_parameters=True,
        connect_args={"timeout": wait_seconds, "isolation_level": None},
    )

    @event.listens_for(pool, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        # This statement ignores the busy timeout when two processes create the file together.
        _run_when_free(connection, "PRAGMA journal_mode = WAL", wait_seconds)
        connection.executescript(
            "PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON;"
            "PRAGMA cache_size = -64000; PRAGMA journal_size_limit = 67108864"
        )
        connection.create_function("casefold", 1, str.casefold, deterministic=True)

    @event.listens_for(pool, "begin")
    def begin(connection: Connection) -> None:
        options = connection.get_execution_options()
        driver: Any = connection.connection.driver_connection
        try:
            if options.get("migrates"):
                # SQLite alters a table by rebuilding it; the keys are checked afterwards.
                driver.execute("PRAGMA foreign_keys = OFF")
            if options.get("writes"):
                wait = "FULL" if options.get("durable", True) else "NORMAL"
                if connection.info.get("synchronous") != wait:
                    driver.execute(f"PRAGMA synchronous = {wait}")
                    connection.info["synchronous"] = wait
                # A reader that turns into a writer fails at once, whatever the timeout.
                _run_when_free(driver, "BEGIN IMMEDIATE", wait_seconds)
            else:
                driver.execute("BEGIN")
        except sqlite3.Error as error:
            raise OperationalError("BEGIN", None, error) from None

    return pool


def is_busy(error: BaseException | None) -> bool:
    return getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")


def is_full(error: BaseException | None) -> bool:
    return getattr(error, "sqlite_errorname", "") in _NO_ROOM


def disk_is_full(file: Path) -> bool:
    return shutil.disk_usage(file.parent).free < limits.MEGABYTE


def _run_when_free(connection: sqlite3.Connection, statement: str, wait_seconds: float) -> None:
    deadline = time.monotonic() + wait_seconds
    connection.execute("PRAGMA busy_timeout = 0")
    try:
        while True:
            try:
                connection.execute(statement)
                return
            except sqlite3.OperationalError as error:
                if not is_busy(error) or time.monotonic() > deadline:
                    raise
                time.sleep(POLL_SECONDS)
    finally:
        connection.execute(f"PRAGMA busy_timeout = {int(wait_seconds * 1000)}")
