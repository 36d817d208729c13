"""What the user said about a table, and what every file format is read into."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from harness_plugin.files.spelling import quoted

HEAD = 50
"""How many rows are looked at to find the column names, and what the columns hold."""
ABSENT: Any = type("Absent", (), {"__str__": lambda _: ""})()
"""The cell of a key that a JSON object lacks, which is not the same as its being null."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Layout:
    """What the user said about a file. None is "find out"; an empty name is "there is none"."""

    text_column: str | None = None
    id_column: str | None = None
    gold_column: str | None = None
    gold_map: Mapping[str, str] = field(default_factory=dict)
    rater_column: str | None = None
    priority_column: str | None = None
    keep_columns: Sequence[str] | None = None
    """None keeps them all."""
    show_columns: Sequence[str] | None = None
    """None leaves the choice to the label set."""
    header: bool = True
    header_row: int | None = None
    sheet: str | None = None
    records: str | None = None
    encoding: str | None = None
    separator: str | None = None
    quoting: bool | None = None
    unescape_html: bool = False
    labels_only: bool = False
    """Whether only ids, texts and gold labels are wanted. An id may then stand for its text."""


class Row(NamedTuple):
    number: int
    """Its line, or its row as a spreadsheet counts them."""
    cells: Sequence[Any]
    lines: int = 1
    """How many lines it takes, where a cell has line breaks."""

    def cell(self, column: int | None) -> Any:
        return self.cells[column] if column is not None and column < len(self.cells) else ABSENT


class Columns(NamedTuple):
    """The names of a table's columns, and the indices of those that have a role."""

    names: list[str]
    text: int | None
    id: int | None = None
    gold: tuple[int, ...] = ()
    """One column of labels, or several that each say whether one label applies."""
    rater: int | None = None
    """Who gave a row's label, in a table with a row for each rater."""

    def __str__(self) -> str:
        roles = {"text": (self.text,), "ids": (self.id,), "gold labels": self.gold}
        roles["raters"] = (self.rater,)
        return ", ".join(
            f"{role} from {' and '.join(names)}"
            for role, indices in roles.items()
            if (names := [quoted(self.names[at]) for at in indices if at is not None])
        )


@dataclass(slots=True)
class Table:
    columns: Columns
    rows: Iterator[Row]
    unit: str = "row"
    """What `Row.number` counts."""
    notes: list[str] = field(default_factory=list)
    """What the user should hear about the reading. Complete once the rows have been read."""


class RowNumbers:
    """Counts rows, and names the first few."""

    def __init__(self, unit: str) -> None:
        self.count = 0
        self._unit = unit
        self._first: list[int] = []

    def add(self, number: int) -> None:
        self.count += 1
        if self.count <= 20:
            self._first.append(number)

    def __str__(self) -> str:
        more = self.count - len(self._first)
        numbers = ", ".join(map(str, self._first)) + (f" and {more:,} more" if more else "")
        return f"{self._unit}{'s' if self.count > 1 else ''} {numbers}"


def is_filled(cell: Any) -> bool:
    return bool(cell.strip()) if isinstance(cell, str) else cell is not None and cell is not ABSENT


def filled(cells: Sequence[Any]) -> int:
    return sum(map(is_filled, cells))
