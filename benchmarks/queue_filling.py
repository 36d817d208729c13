"""A large queue made by SQL, in the tables of this checkout or of another."""

import subprocess
from pathlib import Path

from sqlalchemy import Connection, create_engine, inspect, text

from review_queue.db import urls
from tests.review_queue.serving import SECONDLOOK, environment
from tests.review_queue.support import cheap_hash, line

_COMMENT = "Comment number {}, which is about as long as comments tend to be online."
# The more doubtful half is decided, a fifth of it by two people, all of it in the last day.
_SCATTERED = "(n * 7919 % 10000) / 10000.0"
_DECIDED = "n * 7919 % 10000 < 5000"
_TWICE = f"{_DECIDED} AND n % 5 = 0"
_ITEM = {
    "id": "n",
    "key": "'comment-' || n",
    "copy_digest": "CAST(CAST(n * 7919 % 1000003 AS TEXT) || '-' || n AS {bytes})",
    "confidence": _SCATTERED,
    "priority": _SCATTERED,
    "state": f"CASE WHEN {_DECIDED} THEN 'decided' ELSE 'open' END",
    "verdict": f"""CASE WHEN {_DECIDED} THEN '["rude"]' END""",
    "overruled": f"CASE WHEN {_DECIDED} THEN true END",
    "votes": f"CASE WHEN {_TWICE} THEN 2 WHEN {_DECIDED} THEN 1 ELSE 0 END",
    "ballots": f"""CASE WHEN {_TWICE} THEN '[["rude"], ["rude"]]' END""",
}
_COPIES = {
    "items": _ITEM,
    "texts": {"item_id": "n", "text": "'{}'".format(_COMMENT.format("' || n || '"))},
    "predictions": {"item_id": "n"},
}
_USER = """INSERT INTO users (name, folded_name, role, password_hash, disabled, hide_text,
        created_at)
    SELECT :name, :name, :role, :hash, false, false, created_at FROM runs"""
_HISTORY = (
    """INSERT INTO decisions (item_id, user_id, round, kind, labels, note, seconds, guess_visible,
        created_at)
    SELECT items.id, users.id, 0, 'label', verdict, '', 5, false, items.created_at
    FROM items CROSS JOIN users WHERE users.id <= votes""",
    "INSERT INTO standing SELECT item_id, user_id, id, false FROM decisions",
    """INSERT INTO verdicts (item_id, state, labels, decided_by, created_at)
    SELECT id, state, verdict, 'person', created_at FROM items WHERE state = 'decided'""",
)
_OPEN_COUNT = "INSERT INTO open_counts (change) SELECT count(*) FROM items WHERE state = 'open'"


def fill(url: str, count: int, checkout: Path | None = None) -> None:
    """Let that checkout enqueue one line, and copy its rows. "mia" and "lena" can then log in."""
    subprocess.run(
        [SECONDLOOK, "enqueue", "-", "--db", url],
        input=line("comment-1", 0.9, text=_COMMENT.format(1)).encode(),
        env=environment(checkout),
        stdout=subprocess.DEVNULL,
        check=True,
    )
    engine = create_engine(urls.resolve(url), isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        on_sqlite = connection.dialect.name == "sqlite"
        if on_sqlite:
            connection.exec_driver_sql("PRAGMA cache_size = -500000")
            connection.exec_driver_sql("PRAGMA synchronous = OFF")
        else:
            connection.exec_driver_sql("SET session_replication_role = replica")  # no key checks
        for name, role in (("mia", "moderator"), ("lena", "lead")):
            connection.execute(text(_USER), {"name": name, "role": role, "hash": cheap_hash()})
        for table, columns in _COPIES.items():
            _copy_first_row(connection, table, columns, count)
        for statement in _HISTORY:
            connection.execute(text(statement))
        if inspect(connection).has_table("open_counts"):
            connection.execute(text("DELETE FROM open_counts"))
            connection.execute(text(_OPEN_COUNT))
        # As the database would have done by itself, over the months that this stands for.
        connection.execute(
            text("PRAGMA wal_checkpoint(TRUNCATE)" if on_sqlite else "VACUUM ANALYZE")
        )
        if not on_sqlite:
            connection.execute(text("CHECKPOINT"))
    engine.dispose()


def _copy_first_row(connection: Connection, table: str, own: dict[str, str], count: int) -> None:
    """`own` gives, from the number `n`, the columns in which the copies differ."""
    names = [column["name"] for column in inspect(connection).get_columns(table)]
    values = ", ".join(own.get(name, f"first.{name}") for name in names)
    values = values.replace("{bytes}", "BLOB" if connection.dialect.name == "sqlite" else "BYTEA")
    statement = f"""
        WITH RECURSIVE numbers(n) AS (
            SELECT CAST(2 AS BIGINT) UNION ALL SELECT n + 1 FROM numbers WHERE n < {count}
        ), first AS MATERIALIZED (SELECT * FROM {table} LIMIT 1)
        INSERT INTO {table} ({", ".join(names)}) SELECT {values} FROM first CROSS JOIN numbers"""
    connection.execute(text(statement))
