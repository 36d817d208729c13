"""Writing many rows, for a long job or a copy."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any, TypeVar

from sqlalchemy import Column, Connection, Dialect, TypeDecorator, func, select
from sqlalchemy.exc import OperationalError
from sqlalchemy.orm import Session

from review_queue.db.columns import UtcTime
from review_queue.db.engine import Lock, is_postgresql, lock
from review_queue.db.models import Base, Item

BATCH_ROWS = 400
BATCH_BYTES = 4_000_000
"""A decision may wait for one batch, which at these sizes takes a tenth or two of a second."""
_PLANS_SECONDS = 2.0
"""Planning every statement again would be much of the cost of a small live batch."""
_LAST_ITEM = select(func.max(Item.id))
Row = TypeVar("Row")


def begin(session: Session) -> None:
    """Prepare a transaction for bulk writing, which only one may do at a time."""
    lock(session, Lock.BULK)
    if is_postgresql(session):
        # Plans made while the tables are small would scan them as they grow.
        connection = session.connection()
        connection.exec_driver_sql("SET LOCAL enable_seqscan = off")
        is_pooled = connection.connection.prepare_threshold is None
        if is_pooled or time.monotonic() > connection.info.get("plans expire", 0):
            connection.exec_driver_sql("DISCARD PLANS")
            connection.info["plans expire"] = time.monotonic() + _PLANS_SECONDS


def last_item_id(session: Session) -> int:
    return session.scalar(_LAST_ITEM) or 0


def batches(rows: Iterable[Row], size_of: Callable[[Row], int]) -> Iterator[list[Row]]:
    """The rows in order, in lists that are small both in rows and in bytes."""
    batch, size = [], 0
    for row in rows:
        batch.append(row)
        size += size_of(row)
        if len(batch) == BATCH_ROWS or size > BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def add(session: Session, table_name: str, rows: list[dict[str, Any]]) -> None:
    """Insert rows that all name the same columns. Only the database's own defaults apply."""
    if not rows:
        return
    connection = session.connection()
    values = _values(table_name, rows, list(rows[0]), connection.dialect)
    names = ", ".join(f'"{name}"' for name in rows[0])
    if is_postgresql(session):
        _copy(connection, f"COPY {table_name} ({names}) FROM STDIN", values)
    else:
        marks = ", ".join("?" * len(rows[0]))
        connection.exec_driver_sql(f"INSERT INTO {table_name} ({names}) VALUES ({marks})", values)


def update_items(session: Session, rows: Iterable[dict[str, Any]]) -> None:
    """Set the columns that each row names, on the item that has its `id`."""
    alike = defaultdict(list)
    for row in rows:
        alike[tuple(row)].append(row)
    connection, mark = session.connection(), "%s" if is_postgresql(session) else "?"
    for group in alike.values():
        names = [name for name in group[0] if name != "id"]
        changes = ", ".join(f'"{name}" = {mark}' for name in names)
        values = _values("items", group, [*names, "id"], connection.dialect)
        connection.exec_driver_sql(f"UPDATE items SET {changes} WHERE id = {mark}", values)


def _values(
    table_name: str, rows: list[dict[str, Any]], names: list[str], dialect: Dialect
) -> list[tuple[Any, ...]]:
    table = Base.metadata.tables[table_name]
    columns = [_for_driver(table.c[name], [row[name] for row in rows], dialect) for name in names]
    return list(zip(*columns, strict=True))


def _for_driver(column: Column[Any], values: list[Any], dialect: Dialect) -> list[Any]:
    """Convert a column's values for the driver. This is quicker than converting row by row."""
    if not isinstance(column.type, TypeDecorator):
        return values
    bind = column.type.dialect_impl(dialect).bind_processor(dialect)
    assert bind is not None
    return list(map(cache(bind) if isinstance(column.type, UtcTime) else bind, values))


def _copy(connection: Connection, statement: str, rows: Iterable[tuple[Any, ...]]) -> None:
    import psycopg

    try:
        with connection.connection.cursor().copy(statement) as copy:
            for row in rows:
                copy.write_row(row)
    except psycopg.Error as error:
        raise OperationalError(statement, None, error) from None
