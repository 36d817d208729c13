"""Connections and transactions, which behave alike on both databases."""

import os
import secrets
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from enum import IntEnum
from typing import Any

from sqlalchemy import URL, text
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session

from review_queue.db import postgresql, schema, sqlite, urls
from review_queue.errors import Busy, DiskFull, QueueError

COMMAND_WAIT_SECONDS = 600.0
"""Seconds that a command waits for another writer: longer than `db compact` takes."""
_TRIAL_BYTES = 256 * 1024  # more than a decision writes


class Lock(IntEnum):
    """PostgreSQL advisory locks. Take them in this order, and item rows just before VERDICTS."""

    SCHEMA = 0x5EC0_0001
    BULK = 0x5EC0_0002
    ACCOUNTS = 0x5EC0_0003
    VERDICTS = 0x5EC0_0004


def is_postgresql(session: Session) -> bool:
    return session.get_bind().dialect.name == "postgresql"


def is_full(error: DBAPIError) -> bool:
    """Whether a statement failed for want of room."""
    return sqlite.is_full(error.orig) or postgresql.is_full(error.orig)


def lock(session: Session, which: Lock) -> None:
    """Hold `which` until the transaction ends. SQLite needs none, as it has only one writer."""
    if is_postgresql(session):
        session.flush()  # Rows are locked before it.
        session.connection().exec_driver_sql(f"SELECT pg_advisory_xact_lock({which:d})")


class Database:
    """A pool of connections. `wait_seconds` is how long a write waits for SQLite's writer."""

    def __init__(
        self, url: URL, *, wait_seconds: float = COMMAND_WAIT_SECONDS, connections: int = 5
    ) -> None:
        self.url = url
        self.file = urls.file_of(url)
        self._wait_seconds = wait_seconds
        # SQLite's own waiting polls, and so starves some writers; threads queue here instead.
        self._writer = threading.Lock()
        self._was_full = False
        if self.file:
            self.engine = sqlite.engine(url, self.file, wait_seconds, connections)
            self._reading = self.engine
        else:
            self.engine = postgresql.engine(url, connections)
            self._reading = self.engine.execution_options(isolation_level="REPEATABLE READ")
        self._writing = self.engine.execution_options(writes=True)
        self._not_durable = self._writing.execution_options(durable=False)

    def __str__(self) -> str:
        return urls.shown(self.url)

    @contextmanager
    def read(self) -> Iterator[Session]:
        """A session that sees one snapshot and holds up no writer."""
        with Session(self._reading) as session:
            yield session

    @contextmanager
    def write(self, *, durable: bool = True) -> Iterator[Session]:
        """A transaction, committed to disk when the block ends.

        One that is not `durable` does not wait for the disk. It survives a killed process, and a
        power cut may undo it, whole.
        """
        if self.file and not self._writer.acquire(timeout=self._wait_seconds):
            raise Busy
        try:
            engine = self._writing if durable else self._not_durable
            with Session(engine, expire_on_commit=False) as session, session.begin():
                if not durable and not self.file:
                    session.connection().exec_driver_sql("SET LOCAL synchronous_commit = off")
                yield session
        except DBAPIError as error:
            if sqlite.is_busy(error.orig):
                raise Busy from None
            if is_full(error):
                self._was_full = True
                raise DiskFull from None
            raise
        finally:
            if self.file:
                self._writer.release()

    def check_room(self) -> None:
        """Raise `DiskFull` if a write has found no room, and a trial write still finds none."""
        if not self._was_full and not (self.file and sqlite.disk_is_full(self.file)):
            return
        trial = {"name": f"trial {secrets.token_hex()}", "value": secrets.token_hex(_TRIAL_BYTES)}
        with self.write() as session:
            session.execute(text("INSERT INTO secrets VALUES (:name, :value)"), trial)
        with self.write() as session:
            session.execute(text("DELETE FROM secrets WHERE name LIKE 'trial %'"))
        self._was_full = False

    def run_outside_transaction(self, statement: str, *parameters: str) -> None:
        """Run one of SQLite's maintenance statements, which refuse to run in a transaction."""
        with closing(self.engine.raw_connection()) as connection:
            try:
                connection.cursor().execute(statement, parameters)
            except sqlite3.Error as error:
                raise DBAPIError(statement, None, error) from None

    def prepare(self) -> None:
        """Create the tables if there are none, and refuse those of another release."""
        with self.read() as session:
            found = schema.revision(session.connection())
        if found is None:
            self.upgrade()
        else:
            schema.require_current(found, str(self))

    def upgrade(self, *, to: str = "head") -> None:
        """Bring the schema to this release's, or `to` an earlier revision, in one transaction."""
        with self._writing.execution_options(migrates=True).connect() as connection:
            try:
                with connection.begin():
                    lock(Session(connection), Lock.SCHEMA)
                    schema.upgrade(connection, str(self), to)
            finally:
                connection.invalidate()  # its foreign keys are off, so it must not be reused

    def check_writable(self) -> None:
        """Find out, without waiting for other writers, whether a write would be allowed."""
        if self.file:
            allowed = os.access(self.file, os.W_OK) and os.access(self.file.parent, os.W_OK)
        else:
            with self.read() as session:
                allowed = session.scalar(
                    text(
                        "SELECT has_table_privilege('items', 'INSERT') "
                        "AND current_setting('transaction_read_only') = 'off'"
                    )
                )
        if not allowed:
            raise QueueError(f"The queue at {self} is read-only. Grant this user write access.")

    def close(self) -> None:
        self.engine.dispose()


@contextmanager
def open_database(
    db: str | URL | None, *, prepare: bool = True, must_exist: bool = False, **options: Any
) -> Iterator[Database]:
    """Open the database for one command, and turn its failures into messages.

    With `must_exist`, a mistyped path is refused and is not taken for a new, empty queue.
    """
    url = db if isinstance(db, URL) else urls.resolve(db)
    if must_exist and (file := urls.file_of(url)) and not file.is_file():
        raise QueueError(f"There is no queue at {file}. Name yours with --db or SECONDLOOK_DB.")
    database = Database(url, **options)
    try:
        if prepare:
            database.prepare()
        yield database
    except DBAPIError as error:
        if is_full(error):
            raise DiskFull from None
        cause = " ".join(str(error.orig).strip().splitlines()[:1]).rstrip(".")
        check = "the path, its permissions and the free space" if database.file else "the server"
        raise QueueError(
            f"Cannot use the queue at {database}: {cause}. Check {check}, or name another database."
        ) from None
    finally:
        database.close()
