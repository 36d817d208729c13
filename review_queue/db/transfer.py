"""Copying a whole queue to another database, which is also how it is backed up and restored."""

import os
from pathlib import Path

from sqlalchemy import Table, func, inspect, select, text
from sqlalchemy.orm import Session

from review_queue.contract.atomic import replacing
from review_queue.db import bulk, schema, urls
from review_queue.db.columns import AnyRow
from review_queue.db.engine import Database, is_postgresql, open_database
from review_queue.db.models import Base
from review_queue.errors import QueueError

_FETCH = 20
# A site or a worker that has started on an empty database has put only these in it.
_NOT_CONTENT = ("secrets", "tokens", "login_attempts", "workers", "duties")
# The target's own triggers fill this table as the items arrive.
_DERIVED = "open_counts"


def copy(source: Database, target: Database) -> dict[str, int]:
    """Copy one snapshot of `source` into the empty `target`. Returns each table's rows."""
    with source.read() as old, target.write() as new:
        present = set(inspect(old.connection()).get_table_names()) - {_DERIVED}
        tables = [table for table in Base.metadata.sorted_tables if table.name in present]
        bulk.begin(new)
        content = [table for table in tables if table.name not in _NOT_CONTENT]
        if any(new.scalar(select(func.count()).select_from(table)) for table in content):
            raise QueueError(f"The queue at {target} is not empty. Name a new database.")
        for name in present.intersection(_NOT_CONTENT):
            new.execute(Base.metadata.tables[name].delete())
        counts = {table.name: _copy_table(old, new, table) for table in tables}
        if is_postgresql(new):
            new.execute(text(f"ANALYZE {', '.join(counts)}"))
    return counts


def backup(source: Database, path: Path) -> None:
    """Write one snapshot as a SQLite file, while the queue stays in use or before its upgrade."""
    if path.exists():
        raise QueueError(f"{path} exists, and a backup never overwrites. Name a new file.")
    with replacing(path) as partial:
        partial.touch(mode=0o600)
        if source.file:
            source.run_outside_transaction("VACUUM INTO ?", os.fspath(partial))
        else:
            with source.read() as session:
                found = schema.revision(session.connection())
            if found is None or found > schema.REVISION:
                source.prepare()  # creates the tables, or says that they are from a newer release
            with open_database(urls.file_url(partial), prepare=False) as target:
                target.upgrade(to=found or schema.REVISION)
                copy(source, target)


def _copy_table(old: Session, new: Session, table: Table) -> int:
    # A queue that has yet to be upgraded lacks the newer columns.
    columns = [table.c[each["name"]] for each in inspect(old.connection()).get_columns(table.name)]
    rows = select(*columns).order_by(*table.primary_key).execution_options(yield_per=_FETCH)
    count = 0
    for batch in bulk.batches(old.connection().execute(rows), _size):
        bulk.add(new, table.name, [row._asdict() for row in batch])
        count += len(batch)
    if is_postgresql(new) and (serial := table.autoincrement_column) is not None and count:
        sequence = func.pg_get_serial_sequence(table.name, serial.name)
        new.execute(select(func.setval(sequence, func.max(serial))))
    return count


def _size(row: AnyRow) -> int:
    return sum(len(value) for value in row if isinstance(value, str | bytes))
