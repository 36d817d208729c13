"""Writing many rows, for an enqueue or a copy."""

from typing import Any

from sqlalchemy import TypeDecorator, insert, text
from sqlalchemy.exc import OperationalError
from sqlalchemy.orm import Session

from review_queue.database import Lock, is_postgresql, lock
from review_queue.models import Base

BATCH_ROWS = 1_000
BATCH_BYTES = 4_000_000


def begin(session: Session) -> None:
    lock(session, Lock.BULK)
    if is_postgresql(session):
        # Plans made while the tables are small would scan them as they grow.
        session.execute(text("SET LOCAL enable_seqscan = off"))
        session.execute(text("DISCARD PLANS"))


def add(session: Session, table_name: str, rows: list[dict[str, Any]]) -> None:
    """Insert rows that all name the same columns. PostgreSQL's COPY is several times quicker."""
    if not rows:
        return
    table, connection = Base.metadata.tables[table_name], session.connection()
    if not is_postgresql(session):
        connection.execute(insert(table), rows)
        return

    import psycopg

    columns = [table.columns[name] for name in rows[0]]
    values = [
        [column.type.process_bind_param(row[column.name], connection.dialect) for row in rows]
        if isinstance(column.type, TypeDecorator)
        else [row[column.name] for row in rows]
        for column in columns
    ]
    statement = f"COPY {table.name} ({', '.join(rows[0])}) FROM STDIN"
    try:
        with connection.connection.cursor().copy(statement) as copy:
            for row in zip(*values, strict=True):
                copy.write_row(row)
    except psycopg.Error as error:
        raise OperationalError(statement, None, error) from None
