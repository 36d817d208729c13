"""One row of a table as a document, with every cell that is needed to give the row back."""

import math
import re
from typing import Any, NamedTuple

from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.label_set import LabelSet
from harness_plugin.files import markup
from harness_plugin.files.cells import as_json, distinct_names
from harness_plugin.files.columns import columns_called, find_column, listing
from harness_plugin.files.gold import Gold, GoldReader, UnknownLabelError
from harness_plugin.files.rows import ABSENT, Layout, Row, RowNumbers, Table, is_filled
from harness_plugin.files.spelling import as_text, fold, is_blank, quoted, tidy

MAX_TEXT = 100_000
MAX_ID = 200
MAX_FIELDS = 4_000_000
"""Characters of JSON for one row. With its text and evidence, that fits a line of the queue."""

_TOTALS = ("total", "totals", "grandtotal")
_UNDECIDED = "No label has more than half of the raters in {tally}, so there is no gold label."
_SKIPPED = "Skipped {tally.count:,} with %s: {tally}."


class Document(NamedTuple):
    id: str
    text: str
    gold: list[str] | None = None
    fields: dict[str, Any] | None = None
    priority: float | None = None
    table: dict[str, Any] | None = None
    """How the document stood in the user's table. docs/formats.md describes it."""
    gold_share: float | None = None


class RowReader:
    """Reads a table's rows, and remembers what the user should hear about them."""

    def __init__(
        self, table: Table, label_set: LabelSet | None, layout: Layout, where: str
    ) -> None:
        self._table, self._layout, self._where = table, layout, where
        self._columns = columns = table.columns
        self.gold = GoldReader(label_set, layout.gold_map)
        self._names = distinct_names(columns.names if any(columns.names) else ["text"])
        self._folded = [fold(name) for name in columns.names]
        self._tallies: dict[str, RowNumbers] = {}
        self._notes: list[str] = []
        self._last: tuple[int, str] = (0, "")
        self._priority = self._find(layout.priority_column) if layout.priority_column else None
        self.show_columns: list[str] = []
        self._kept: set[int] = set()
        if label_set and not layout.labels_only:
            self._choose_fields(label_set)

    def read(self, row: Row) -> Document | None:
        """The row's document, with an empty id if it has none. None if the row is skipped."""
        columns = self._columns
        text = self._text(row, columns.text, "text", MAX_TEXT)
        if self._layout.unescape_html:
            text = tidy(markup.unescape_html(text))
        id_ = self._text(row, columns.id, "id", MAX_ID)
        if is_blank(text) and not (id_ and self._layout.labels_only):
            self.skip(row, "no text")
            return None
        if self._repeats_header(row, text or id_):
            self.skip(row, "the column names again")
            return None
        gold = self.noted(row.number, self._gold(row))
        if self._layout.labels_only:
            return Document(id_, text, gold.labels)
        self._look_over(row, id_, text)
        originals = {
            key: "" if cell is ABSENT or cell is None else as_json(cell)
            for key, column, ours in (
                ("text_cell", columns.text, text),
                ("id_cell", columns.id, id_),
            )
            if column is not None and (as_json(cell := row.cell(column)) != ours or not ours)
        }
        fields, priority = self._fields(row) or None, self._priority_of(row)
        return Document(id_, text, gold.labels, fields, priority, originals, gold.share)

    def rater(self, row: Row) -> str | None:
        """Who gave the row's label, in a table with a row for each rater."""
        if self._columns.rater is None:
            return None
        return tidy(as_text(row.cell(self._columns.rater))) or f"\0{row.number}"

    def noted(self, number: int, gold: Gold) -> Gold:
        if gold.undecided:
            self._count(number, _UNDECIDED)
        return gold

    @property
    def shape(self) -> dict[str, Any]:
        """What all documents' `table` has in common. It is whole once every row has been read."""
        roles = {"text_column": self._columns.text, "id_column": self._columns.id}
        named = {role: self._names[at] for role, at in roles.items() if at is not None}
        kept = sorted(self._kept | {at for at in roles.values() if at is not None})
        return {"columns": [self._names[at] for at in kept]} | named

    @property
    def notes(self) -> list[str]:
        notes = self._notes + [note.format(tally=tally) for note, tally in self._tallies.items()]
        if fold(self._last[1][:20]) in _TOTALS:
            notes.append(
                f"The last text, on {self._table.unit} {self._last[0]}, is "
                f"{quoted(self._last[1])}. If that row holds sums, remove it."
            )
        return notes

    def skip(self, row: Row, reason: str) -> None:
        self._count(row.number, _SKIPPED % reason)

    def mistake(self, row: Row, message: str) -> SecondlookError:
        return SecondlookError(f"{self._where}, {self._table.unit} {row.number}: {message}")

    def _choose_fields(self, label_set: LabelSet) -> None:
        layout, roles = self._layout, {self._columns.text, self._columns.id}
        shown = layout.show_columns
        if shown is None:
            # One label set serves many files, and a moderator can do without a column.
            shown = [x for x in label_set.show_columns if columns_called(x, self._names)]
            if lacking := [x for x in label_set.show_columns if x not in shown]:
                self._notes.append(f"It has no column {listing(lacking)} to show to moderators.")
        indices = [at for at in dict.fromkeys(map(self._find, shown)) if at not in roles]
        self.show_columns = [self._names[at] for at in indices]
        fields = {name: at for at, name in enumerate(self._names) if at not in roles}
        for name in label_set.template_fields:
            if name not in fields:
                raise SecondlookError(
                    f"The template asks for {{fields.{name}}}, but {self._where} has no such "
                    f"column beside its text and ids. It has: {listing(list(fields)) or 'none'}."
                )
            indices.append(fields[name])
        self._notes += [
            f"The model sees {{{name}}} as it stands. For that column, write {{fields.{name}}}."
            for name in fields
            if f"{{{name}}}" in label_set.template and name not in ("text", "labels", "instruction")
        ]
        if layout.keep_columns is None:
            indices += [at for at, name in enumerate(self._columns.names) if name]
        self._kept = {*indices, *map(self._find, layout.keep_columns or ())}

    def _find(self, name: str) -> int:
        return find_column(name, self._names, self._where)

    def _fields(self, row: Row) -> dict[str, Any]:
        if self._layout.keep_columns is None:
            # A column without a name is kept once something is found in it.
            self._kept.update(
                at for at, cell in enumerate(row.cells) if at not in self._kept and is_filled(cell)
            )
            if len(row.cells) > len(self._names):
                self._names = distinct_names(
                    self._names + [""] * (len(row.cells) - len(self._names))
                )
        roles = (self._columns.text, self._columns.id)
        try:
            return {
                self._names[at]: as_json(cell)
                for at, cell in enumerate(row.cells)
                if at in self._kept and at not in roles and cell is not ABSENT
            }
        except RecursionError:
            raise self.mistake(row, "a cell is nested too deeply. Flatten it.") from None

    def _text(self, row: Row, column: int | None, what: str, limit: int) -> str:
        cell = row.cell(column)
        if what == "text" and isinstance(cell, list) and (text := markup.joined(cell)) is not None:
            cell = text
        if isinstance(cell, list | dict):
            raise self.mistake(row, f"the {what} is a list or an object. Name another column.")
        text = tidy(as_text(cell))
        if len(text) > limit:
            raise self.mistake(
                row,
                f"the {what} has {len(text):,} characters, and the limit is {limit:,}. "
                "Shorten or remove it.",
            )
        return text

    def _gold(self, row: Row) -> Gold:
        cells = [row.cell(at) for at in self._columns.gold]
        try:
            if len(cells) > 1:
                return self.gold.read_flags([self._names[at] for at in self._columns.gold], cells)
            return self.gold.read_cell(cells[0]) if cells else Gold()
        except UnknownLabelError as error:
            leave = ", or leave the gold labels out with --gold-column ''"
            advice = " or translate it with --gold-map"
            if not self._layout.labels_only:
                advice = f", translate it with --gold-map{leave}"
            raise self.mistake(row, f"{error} Correct it{advice}.") from None

    def _priority_of(self, row: Row) -> float | None:
        if not (cell := tidy(as_text(row.cell(self._priority)))):
            return None
        # "1,200" is refused: it is 1200 in some countries, and 1.2 in others.
        if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", cell) and math.isfinite(
            float(cell)
        ):
            return float(cell)
        raise self.mistake(
            row, f"the priority {quoted(cell)} is not a plain number. Write it as 3 or 2.5."
        )

    def _repeats_header(self, row: Row, word: str) -> bool:
        """Files that were joined end to end repeat their header. One column cannot show that."""
        names = [name for name in self._folded if name]
        if len(names) < 2 or not self._layout.header or fold(word[:200]) not in names:
            return False
        cells = [fold(as_text(row.cell(at))[:200]) for at, name in enumerate(self._folded) if name]
        if cells != names and sorted(cells) == sorted(names):
            raise self.mistake(
                row,
                "the column names come again, in another order. If files were joined here, give "
                "them the same order of columns, or score each by itself.",
            )
        return cells == names

    def _look_over(self, row: Row, id_: str, text: str) -> None:
        self._last = (row.number, text)
        if not id_ and self._columns.id is not None:
            self._count(row.number, "No id in {tally}; one was made from the text.")
        if markup.is_json(text):
            self._count(row.number, "The text is JSON in {tally}, and is scored as written.")
        elif not self._layout.unescape_html and markup.has_html(text):
            self._count(
                row.number,
                "The text has HTML in {tally}, and is scored as written. "
                "--unescape-html turns it into plain text.",
            )

    def _count(self, number: int, note: str) -> None:
        self._tallies.setdefault(note, RowNumbers(self._table.unit)).add(number)
