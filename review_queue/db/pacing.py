"""A long job's short transactions, with room between them for everyone else's."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from sqlalchemy.orm import Session

from review_queue.db import sqlite
from review_queue.db.engine import Database

_SHORT_PAUSE_SECONDS = 4 * sqlite.POLL_SECONDS  # so that a waiting writer is sure to get in
_SHARING_SECONDS = 2.0
"""For this long after someone else has written, a job leaves them half of the time."""


class Pace:
    """SQLite has one writer and no line to wait in, so a job must pause for others to get a turn.

    PostgreSQL serves those who wait for a lock in order, and needs no pauses.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._watcher = database.engine.raw_connection() if database.file else None
        self._version = self._data_version()
        self._resume_at = self._sharing_until = -math.inf

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._watcher is not None:
            self._watcher.close()

    @contextmanager
    def write(self, *, durable: bool = True) -> Iterator[Session]:
        time.sleep(max(0.0, self._resume_at - time.monotonic()))
        with self._database.write(durable=durable) as session:
            session.connection()  # waits for the other writers
            start = time.monotonic()
            if self._data_version() != self._version:
                self._sharing_until = start + _SHARING_SECONDS
            yield session
        if self._watcher is not None:
            self._version, end = self._data_version(), time.monotonic()
            shared = end - start if start < self._sharing_until else 0.0
            self._resume_at = end + max(shared, _SHORT_PAUSE_SECONDS)

    def _data_version(self) -> int:
        """A number that changes whenever the file does."""
        if self._watcher is None:
            return 0
        cursor = self._watcher.cursor()
        cursor.execute("PRAGMA data_version")
        return int(cursor.fetchall()[0][0])
