"""A table's rows as documents: checked in full, and kept on disk, before a model is loaded."""

import json
import re
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, NamedTuple

from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.label_set import LabelSet, fingerprint
from harness_plugin.files.columns import Layout, Row, Table, Tally
from harness_plugin.files.formats import open_table
from harness_plugin.files.gold import GoldReader, UnknownLabelError
from harness_plugin.files.spelling import as_text, fold, quoted, tidy

MAX_TEXT = 100_000
MAX_ID = 200


class Document(NamedTuple):
    id: str
    text: str
    gold: list[str] | None = None


class Documents:
    """The documents of one table, in its order. Close it to free its temporary file."""

    def __init__(self, table: Table, gold: GoldReader, where: str) -> None:
        self._table, self._gold, self._where = table, gold, where
        self._skipped: dict[str, Tally] = {}
        self._unnamed = Tally(table.unit)
        self._db = sqlite3.connect("")  # a temporary file, so that memory stays flat
        self._db.execute(
            "CREATE TABLE documents (number INTEGER PRIMARY KEY, id UNIQUE, digest, text, gold)"
        )
        try:
            for row, following in pairwise(chain(table.rows, [None])):
                if row and following is None and self._is_total(row):
                    self._skip(row, "totals")
                elif row:
                    self._add(row)
            self._db.execute("CREATE INDEX by_text ON documents (digest)")
            self._make_ids()
        except sqlite3.OperationalError as error:
            self.close()
            raise SecondlookError(
                f"Cannot keep a temporary copy of {where}: {error}. Set TMPDIR to a folder with "
                "room for it."
            ) from None
        except BaseException:
            self.close()
            raise

    @classmethod
    def read(
        cls,
        path: Path,
        label_set: LabelSet,
        layout: Layout | None = None,
        gold_map: Mapping[str, str] | None = None,
    ) -> "Documents":
        gold = GoldReader(label_set, gold_map)
        with ExitStack() as stack:
            documents = cls(open_table(path, layout or Layout(), stack), gold, str(path))
        if not len(documents):
            documents.close()
            raise SecondlookError(" ".join([f"{path} has no text to score.", *documents.notes]))
        return documents

    def __len__(self) -> int:
        return self._db.execute("SELECT count(*) FROM documents").fetchone()[0]

    def __iter__(self) -> Iterator[Document]:
        rows = self._db.execute("SELECT id, text, gold FROM documents ORDER BY number")
        return (Document(id_, text, json.loads(gold)) for id_, text, gold in rows)

    def count(self, text: str) -> int:
        """How many documents have this text."""
        query = "SELECT count(*) FROM documents WHERE digest = ?"
        return self._db.execute(query, (fingerprint(text),)).fetchone()[0]

    def close(self) -> None:
        self._db.close()

    @property
    def has_id_column(self) -> bool:
        return self._table.columns.id is not None

    @property
    def notes(self) -> list[str]:
        """How the table was read, and which rows were left out."""
        columns = self._table.columns
        notes = [f"Took {columns}." if any(columns.names) else "Took each line as one text."]
        notes += self._table.notes
        if self._unnamed.count:
            notes.append(f"No id in {self._unnamed}; one was made from the text.")
        return notes + [
            f"Skipped {tally.count:,} with {reason}: {tally}."
            for reason, tally in self._skipped.items()
        ]

    def _add(self, row: Row) -> None:
        columns = self._table.columns
        text = self._text(row, columns.text, "text", MAX_TEXT)
        if not text.strip("\0\u200b"):
            return self._skip(row, "no text")
        if self._is_header(row):
            return self._skip(row, "the column names again")
        id_ = self._text(row, columns.id, "id", MAX_ID) or None
        if id_ is None and columns.id is not None:
            self._unnamed.add(row.number)
        try:
            gold = json.dumps(self._gold.read(_cell(row, columns.gold)))
        except UnknownLabelError as error:
            raise self._mistake(
                row,
                f"{error} Correct it, translate it with --gold-map, or leave the gold labels "
                "out with --gold-column ''.",
            ) from None
        try:
            self._db.execute(
                "INSERT INTO documents VALUES (?, ?, ?, ?, ?)",
                (row.number, id_, fingerprint(text), text, gold),
            )
        except sqlite3.IntegrityError:
            query = "SELECT number, text, gold FROM documents WHERE id = ?"
            number, *earlier = self._db.execute(query, (id_,)).fetchone()
            if earlier == [text, gold]:
                return self._skip(row, "the id and text of an earlier row")
            raise self._mistake(
                row,
                f"the id {quoted(id_ or '')} is also on {self._table.unit} {number}, with another "
                f"{'text' if earlier[0] != text else 'gold label'}. Make the ids unique, or have "
                "them made from the texts with --id-column ''.",
            ) from None

    def _text(self, row: Row, column: int | None, what: str, limit: int) -> str:
        cell = _cell(row, column)
        if isinstance(cell, list | dict):
            raise self._mistake(row, f"the {what} is a list or an object. Name another column.")
        text = tidy(as_text(cell))
        if len(text) > limit:
            raise self._mistake(
                row,
                f"the {what} has {len(text):,} characters, and the limit is {limit:,}. "
                "Shorten or remove it.",
            )
        return text

    def _is_header(self, row: Row) -> bool:
        """Files that were joined end to end repeat their header. One column cannot show that."""
        names = self._table.columns.names
        return (
            len(names) > 1
            and not names[0].isdecimal()
            and all(
                isinstance(cell := _cell(row, index), str) and fold(cell[:200]) == fold(name)
                for index, name in enumerate(names)
            )
        )

    def _is_total(self, row: Row) -> bool:
        first, *rest = (tidy(as_text(cell)) for cell in row.cells)
        sums = [cell for cell in rest if cell]
        return (
            fold(first[:20]) in ("total", "totals", "grandtotal")
            and bool(sums)
            and all(re.fullmatch(r"[-+\d\s.,%]+", cell) for cell in sums)
        )

    def _make_ids(self) -> None:
        """An id made from the text holds in any row order, and never names another text.
        Repeats of a text are numbered by their gold labels, for the same reason."""
        self._db.execute("CREATE TABLE made (number INTEGER PRIMARY KEY, id)")
        self._db.execute(
            """
            INSERT INTO made
            SELECT number, digest || CASE WHEN nth > 1 THEN '-' || nth ELSE '' END
            FROM (
                SELECT number, digest,
                    row_number() OVER (PARTITION BY digest ORDER BY gold, number) AS nth
                FROM documents WHERE id IS NULL
            )
            """
        )
        # An id is taken already where new rows were added to an export of earlier ones.
        query = "UPDATE OR IGNORE documents SET id = ? WHERE number = ?"
        for number, id_ in self._db.execute("SELECT number, id FROM made"):
            while not self._db.execute(query, (id_, number)).rowcount:
                id_ += "-new"

    def _skip(self, row: Row, reason: str) -> None:
        self._skipped.setdefault(reason, Tally(self._table.unit)).add(row.number)

    def _mistake(self, row: Row, message: str) -> SecondlookError:
        return SecondlookError(f"{self._where}, {self._table.unit} {row.number}: {message}")


def _cell(row: Row, column: int | None) -> Any:
    return row.cells[column] if column is not None and column < len(row.cells) else None
