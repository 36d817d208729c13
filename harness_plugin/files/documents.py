"""A table's rows as documents: checked in full, and kept on disk, before a model is loaded."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain, groupby, islice
from operator import itemgetter
from pathlib import Path

from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.label_set import LabelSet, fingerprint
from harness_plugin.files.columns import unused_column_notes
from harness_plugin.files.formats import open_table
from harness_plugin.files.row_reader import MAX_FIELDS, Document, RowReader
from harness_plugin.files.rows import HEAD, Layout, Row, Table
from harness_plugin.files.spelling import quoted
from review_queue.contract.text import DEEPEST, is_nested_beyond

__all__ = ["Document", "Documents"]


class Documents:
    """The documents of one table, in its order. Close it to free its temporary file."""

    def __init__(
        self, table: Table, label_set: LabelSet | None, layout: Layout, where: str
    ) -> None:
        self._table, self._label_set = table, label_set
        self._reader = RowReader(table, label_set, layout, where)
        sample = list(islice(table.rows, HEAD))
        self._advice = list(unused_column_notes(table.columns, sample, self._reader.gold, layout))
        self._db = sqlite3.connect("")  # a temporary file, so that memory stays flat
        self._db.executescript(
            """
            CREATE TABLE documents
                (number INTEGER PRIMARY KEY, id UNIQUE, digest, passage, gold, share, text, rest);
            CREATE TABLE ballots (document, rater, gold);
            """
        )
        index = "CREATE INDEX IF NOT EXISTS by_passage ON documents (passage)"
        try:
            if table.columns.rater is not None:
                self._db.execute(index)
            for row in chain(sample, table.rows):
                if document := self._reader.read(row):
                    self._add(row, document)
            self._count_ballots()
            if not layout.labels_only:
                self._db.execute(index)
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
        cls, path: Path, label_set: LabelSet | None, layout: Layout | None = None
    ) -> "Documents":
        layout = layout or Layout()
        with ExitStack() as stack:
            documents = cls(open_table(path, layout, stack), label_set, layout, str(path))
        if not len(documents):
            documents.close()
            lack = "rows" if layout.labels_only else "text to score"
            raise SecondlookError(" ".join([f"{path} has no {lack}.", *documents.notes]))
        return documents

    def __len__(self) -> int:
        return self._db.execute("SELECT count(*) FROM documents").fetchone()[0]

    def __iter__(self) -> Iterator[Document]:
        """Where only labels were asked for, a document's id or its text may be empty."""
        shape = self._reader.shape
        query = "SELECT id, text, gold, share, rest FROM documents ORDER BY number"
        for id_, text, gold, share, rest in self._db.execute(query):
            fields, priority, originals = json.loads(rest)
            table = None if originals is None else shape | originals
            yield Document(id_ or "", text, json.loads(gold), fields, priority, table, share)

    def count(self, passage: str) -> int:
        """How many documents put this passage to the model."""
        query = "SELECT count(*) FROM documents WHERE passage = ?"
        return self._db.execute(query, (fingerprint(passage),)).fetchone()[0]

    def place_of_labelled(self, number: int) -> str:
        """Where the labelled document with this number, counted from 1, stands: "line 7"."""
        query = "SELECT number FROM documents WHERE gold != 'null' ORDER BY number LIMIT 1 OFFSET ?"
        return f"{self._table.unit} {self._db.execute(query, (number - 1,)).fetchone()[0]}"

    def close(self) -> None:
        self._db.close()

    @property
    def has_id_column(self) -> bool:
        return self._table.columns.id is not None

    @property
    def show_columns(self) -> list[str]:
        """The fields for moderators, as this table spells them."""
        return self._reader.show_columns

    @property
    def notes(self) -> list[str]:
        """How the table was read, which rows were left out, and which columns went unused."""
        columns = self._table.columns
        took = f"Took {columns}." if any(columns.names) else "Took each line as one text."
        if columns.rater is not None:
            took += " A text's rows are votes, and more than half of its raters decide its label."
        return [took, *self._table.notes, *self._reader.notes, *self._advice]

    def _add(self, row: Row, document: Document) -> None:
        id_, text, gold = document.id or None, document.text, json.dumps(document.gold)
        digest = passage = fingerprint(text)
        if self._label_set and "{fields." in self._label_set.template:
            passage = fingerprint(self._label_set.passage(text, document.fields))
        if is_nested_beyond(DEEPEST - 1, document.fields):
            raise self._reader.mistake(row, "a cell is nested too deeply. Flatten it.")
        if (rater := self._reader.rater(row)) is not None:
            first = self._rated_before(id_, passage)
            ballot = (first or row.number, rater, gold)
            self._db.execute("INSERT INTO ballots VALUES (?, ?, ?)", ballot)
            if first:
                return None
        rest = json.dumps([document.fields, document.priority, document.table])
        if len(rest) > MAX_FIELDS:
            raise self._reader.mistake(
                row,
                f"its other columns take {len(rest):,} characters, and the limit is "
                f"{MAX_FIELDS:,}. Name the ones that you need with --keep-columns.",
            )
        try:
            self._db.execute(
                "INSERT INTO documents VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                (row.number, id_, digest, passage, gold, document.gold_share, text, rest),
            )
        except sqlite3.IntegrityError:
            query = "SELECT number, text, gold FROM documents WHERE id = ?"
            number, *earlier = self._db.execute(query, (id_,)).fetchone()
            if earlier == [text, gold]:
                return self._reader.skip(row, "the id and text of an earlier row")
            problem = (
                "text. Make the ids unique, or have them made from the texts with --id-column ''"
                if earlier[0] != text
                else "gold label. Keep one, or if each row is one rater's, add --rater-column"
            )
            raise self._reader.mistake(
                row,
                f"the id {quoted(document.id)} is also on {self._table.unit} {number}, with "
                f"another {problem}.",
            ) from None

    def _rated_before(self, id_: str | None, passage: str) -> int | None:
        # A plus keeps SQLite from the index of the column that many rows may share.
        where = "id = ? AND +passage = ?" if id_ else "+id IS ? AND passage = ?"
        found = self._db.execute(f"SELECT number FROM documents WHERE {where}", (id_, passage))
        return next((number for (number,) in found), None)

    def _count_ballots(self) -> None:
        """Give each document its raters' verdict. One rater's rows for it are one ballot."""
        rows = self._db.execute("SELECT document, rater, gold FROM ballots ORDER BY document")
        for number, own in groupby(rows, itemgetter(0)):
            ballots: dict[str, list[str]] = {}
            for _, rater, labels in own:
                ballots.setdefault(rater, []).extend(json.loads(labels) or ())
            gold = self._reader.noted(number, self._reader.gold.vote(list(ballots.values())))
            self._db.execute(
                "UPDATE documents SET gold = ?, share = ? WHERE number = ?",
                (json.dumps(gold.labels), gold.share, number),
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
