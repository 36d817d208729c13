"""Writing an export to a file or a pipe.

A snapshot that stays open makes SQLite's log grow and keeps purged texts readable. So whatever may
be slow, such as a pipe or a workbook, gets its records from a temporary file.
"""

import csv
import shutil
import sys
import tempfile
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any

from review_queue.contract.atomic import is_stream, replacing
from review_queue.contract.text import json_line
from review_queue.db import jobs
from review_queue.db.engine import Database
from review_queue.errors import QueueError
from review_queue.exports import records, workbook
from review_queue.exports.table import Table, csv_cell

JSON_LINES = ("", ".jsonl", ".ndjson", ".json")
TABLES = (".csv", ".xlsx")
# A lone surrogate is written as a backslash escape, which inside a JSON string is JSON's own.
_TEXT: dict[str, Any] = {"encoding": "utf-8", "errors": "backslashreplace", "newline": ""}


@dataclass(frozen=True)
class Written:
    count: int
    notes: list[str] = field(default_factory=list)
    """Sentences on what the file could not hold, or holds under another name."""


def export(database: Database, wanted: records.Selection, out: Path) -> Written:
    """The suffix of `out` chooses the format, and "-" is standard output."""
    is_table = out.suffix.lower() in TABLES
    with closing(_read(database, replace(wanted, evidence=not is_table))) as lines:
        if is_table:
            return _export_table(lines, out, users_first=wanted.everything)
        if str(out) == "-" or is_stream(out):
            return _export_stream(lines, out)
        with replacing(out) as partial, partial.open("w", **_TEXT) as file:
            return Written(write_jsonl(lines, file))


def write_jsonl(lines: Iterable[dict[str, Any]], file: IO[str]) -> int:
    count = 0
    for count, fields in enumerate(lines, 1):  # noqa: B007
        file.write(json_line(fields) + "\n")
    return count


def _read(database: Database, wanted: records.Selection) -> Generator[dict[str, Any], None, None]:
    with jobs.read_between(database) as session:
        yield from records.read(session, wanted)


def _export_stream(lines: Iterable[dict[str, Any]], out: Path) -> Written:
    with tempfile.TemporaryFile("w+", **_TEXT) as spool:
        with _temporary_room():
            count = write_jsonl(lines, spool)
            spool.seek(0)
        if str(out) == "-":
            sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
            shutil.copyfileobj(spool, sys.stdout)
        else:
            with replacing(out) as stream, stream.open("w", **_TEXT) as file:
                shutil.copyfileobj(spool, file)
    return Written(count)


def _export_table(lines: Iterable[dict[str, Any]], out: Path, *, users_first: bool) -> Written:
    with tempfile.TemporaryFile() as spool:
        with _temporary_room():
            table = Table(lines, spool, users_first=users_first)
        notes = table.notes()
        with replacing(out) as partial:
            if out.suffix.lower() == ".xlsx":
                notes += workbook.write(table, partial)
            else:
                _write_csv(table, partial)
    return Written(table.count, notes)


def _write_csv(table: Table, path: Path) -> None:
    is_users = [name in table.fields for name in table.header]
    with path.open("w", **_TEXT) as file:
        file.write("\ufeff")  # without it Excel guesses the encoding, wrongly
        writer = csv.writer(file)
        writer.writerow([csv_cell(name) for name in table.header])
        for row in table.rows():
            cells = zip(row, is_users, strict=True)
            writer.writerow([csv_cell(cell, may_be_number=users) for cell, users in cells])


@contextmanager
def _temporary_room() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise QueueError(
            f"Cannot write a temporary file: {error.strerror}. Set TMPDIR to a folder with room."
        ) from None
