"""Connecting to PostgreSQL, directly or through a pooler such as PgBouncer."""

from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event

from review_queue.errors import QueueError

APPLICATION = "secondlook"
_DISK_FULL = "53100"
_NO_JIT = "jit = off"  # compiling takes longer than any of our queries


def engine(url: URL, connections: int) -> Engine:
    try:
        pool = create_engine(
            url,
            pool_size=connections,
            pool_pre_ping=True,
            hide_parameters=True,
            connect_args={
                "connect_timeout": url.query.get("connect_timeout", 10),
                "client_encoding": "utf8",
                "fallback_application_name": APPLICATION,
            },
        )
    except ImportError:
        raise QueueError("PostgreSQL needs its driver: pip install 'psycopg[binary]'.") from None

    @event.listens_for(pool, "connect", insert=True)
    def configure(connection: Any, _: object) -> None:
        # A pooler greets its client with a process id that it has made up. It then lends each
        # transaction any of the server's sessions, so nothing may be left behind in one.
        (process,) = connection.execute("SELECT pg_backend_pid()").fetchone()
        if process == connection.info.backend_pid:
            connection.execute(f"SET {_NO_JIT}")
        else:
            connection.prepare_threshold = None
        connection.commit()

    @event.listens_for(pool, "begin")
    def begin(connection: Connection) -> None:
        driver: Any = connection.connection.driver_connection
        if driver.prepare_threshold is None and not driver.autocommit:
            connection.exec_driver_sql(f"SET LOCAL {_NO_JIT}")

    return pool


def is_full(error: BaseException | None) -> bool:
    return getattr(error, "sqlstate", None) == _DISK_FULL
