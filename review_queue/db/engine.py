"""Connections and transactions, with the differences between the two databases kept here."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from enum import IntEnum
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event, func, select, text
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session

from review_queue.db import schema, urls
from review_queue.errors import Busy, QueueError

COMMAND_WAIT_SECONDS = 600.0
"""Seconds that a command waits for another writer: longer than a very large enqueue takes."""


class Lock(IntEnum):
    """PostgreSQL advisory locks. Take them in this order, and item rows just before VERDICTS."""

    SCHEMA = 0x5EC0_0001
    BULK = 0x5EC0_0002
    ACCOUNTS = 0x5EC0_0003
    VERDICTS = 0x5EC0_0004


def is_postgresql(session: Session) -> bool:
    return session.get_bind().dialect.name == "postgresql"


def lock(session: Session, which: Lock) -> None:
    """Hold `which` until the transaction ends. SQLite needs none, as it has only one writer."""
    if is_postgresql(session):
        session.execute(select(func.pg_advisory_xact_lock(int(which))))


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
        if self.file:
            self.engine = _sqlite(url, self.file, wait_seconds, connections)
            self._reading = self.engine
        else:
            self.engine = _postgresql(url, connections)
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
            if _is_busy(error.orig):
                raise Busy from None
            raise
        finally:
            if self.file:
                self._writer.release()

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

    def upgrade(self) -> None:
        """Bring the schema to this release's, in one transaction."""
        with self._writing.execution_options(migrates=True).connect() as connection:
            try:
                with connection.begin():
                    lock(Session(connection), Lock.SCHEMA)
                    schema.upgrade(connection, str(self))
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
        cause = " ".join(str(error.orig).strip().splitlines()[:1]).rstrip(".")
        check = "the path, its permissions and the free space" if database.file else "the server"
        raise QueueError(
            f"Cannot use the queue at {database}: {cause}. Check {check}, or name another database."
        ) from None
    finally:
        database.close()


def _postgresql(url: URL, connections: int) -> Engine:
    try:
        engine = create_engine(
            url,
            pool_size=connections,
            pool_pre_ping=True,
            hide_parameters=True,
            connect_args={
                "connect_timeout": url.query.get("connect_timeout", 10),
                "client_encoding": "utf8",
            },
        )
    except ImportError:
        raise QueueError(
            "PostgreSQL needs its driver: pip install 'lm-eval-secondlook[postgres]'."
        ) from None

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        connection.execute("SET jit = off")  # compiling takes longer than any of our queries
        connection.commit()

    return engine


def _sqlite(url: URL, file: Path, wait_seconds: float, connections: int) -> Engine:
    try:
        if not file.exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            file.touch(mode=0o600)  # it will hold users' texts and password hashes
    except (OSError, ValueError) as error:
        raise QueueError(
            f"Cannot create the queue at {file}: {error}. Name another path."
        ) from None
    engine = create_engine(
        url,
        pool_size=connections,
        hide_parameters=True,
        connect_args={"timeout": wait_seconds, "isolation_level": None},
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        _use_write_ahead_log(connection, wait_seconds)
        connection.executescript(
            "PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON;"
            "PRAGMA cache_size = -64000; PRAGMA journal_size_limit = 67108864"
        )
        connection.create_function("casefold", 1, str.casefold, deterministic=True)

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        options = connection.get_execution_options()
        if options.get("migrates"):
            # SQLite alters a table by dropping and rebuilding it; the keys are checked afterwards.
            connection.exec_driver_sql("PRAGMA foreign_keys = OFF")
        if options.get("writes"):
            wait = "FULL" if options.get("durable", True) else "NORMAL"
            connection.exec_driver_sql(f"PRAGMA synchronous = {wait}")
        # A reader that turns into a writer fails at once, whatever the timeout.
        connection.exec_driver_sql("BEGIN IMMEDIATE" if options.get("writes") else "BEGIN")

    return engine


def _use_write_ahead_log(connection: sqlite3.Connection, wait_seconds: float) -> None:
    # This one statement ignores the busy timeout when two processes create the file together.
    deadline = time.monotonic() + wait_seconds
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if not _is_busy(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _is_busy(error: BaseException | None) -> bool:
    return getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")
