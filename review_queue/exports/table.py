"""An export as a table: the user's own columns in their order, and ours."""

import json
import pickle
import re
from collections.abc import Container, Iterable, Iterator
from typing import IO, Any

from review_queue.errors import quoted

COLUMNS = (
    *("task", "id", "text", "gold", "final", "decided_by", "decided_at", "state", "label"),
    *("confidence", "audit", "review_probability", "votes"),
)
"""Programs rely on these names, so a user's column of the same name gives way."""
OPTIONAL_COLUMNS = ("reason", "priority", "promised", "verdict_origin")
"""Each is written only if some row has a value. These give way to a user's column."""
MOST_FROM_TABLES, MOST_LOOSE = 15_000, 1_000
"""Further fields share one column, or posts with ever new keys would soon outgrow a sheet."""

_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_NEGATIVE_NUMBER = re.compile(r"-\d+([.,]\d+)?", re.ASCII)
_LABEL_LISTS = ("gold", "final")


class Table:
    """The header depends on every record, so the rows wait in `spool`, an empty binary file."""

    def __init__(
        self, records: Iterable[dict[str, Any]], spool: IO[bytes], *, users_first: bool
    ) -> None:
        self.count = 0
        self._spool = spool
        self._renamed: dict[str, str] = {}
        in_tables: dict[str, Any] = {}  # these serve as sets that keep their order
        loose: dict[str, Any] = {}
        optional: set[str] = set()
        for record in records:
            self.count += 1
            layout = _layout(record)
            users = self._users_cells(record, layout)
            (in_tables if layout else loose).update(users)
            extra = {name: record[name] for name in OPTIONAL_COLUMNS if record.get(name)}
            optional.update(extra)
            pickle.dump((_our_cells(record) | users, extra), spool)
        spool.flush()

        ours = dict.fromkeys(COLUMNS)
        self._folded = {
            *[name for name in in_tables if name not in ours][MOST_FROM_TABLES:],
            *[name for name in loose if name not in ours and name not in in_tables][MOST_LOOSE:],
        }
        every = (in_tables | ours if users_first else ours | in_tables) | loose
        self._columns = [name for name in every if name not in self._folded]
        optional.update(["other_fields"] if self._folded else [])
        self._optional = [name for name in (*OPTIONAL_COLUMNS, "other_fields") if name in optional]
        taken = set(self._columns)
        self.header = self._columns + [_free(x, "secondlook_", taken) for x in self._optional]
        self.fields = taken.difference(COLUMNS)
        """The columns that only the user's table has."""

    def rows(self) -> Iterator[list[Any]]:
        """Each cell is None, a truth value, a number or a string."""
        self._spool.seek(0)
        for _ in range(self.count):
            cells, extra = pickle.load(self._spool)
            if self._folded:
                extra["other_fields"] = {x: cells[x] for x in cells if x in self._folded} or None
            row = [*map(cells.get, self._columns), *map(extra.get, self._optional)]
            yield [_as_json(cell) if isinstance(cell, list | dict) else cell for cell in row]

    def notes(self) -> list[str]:
        return [
            f"Your column {quoted(old)} is called {quoted(new)} here, as the export has its own."
            for old, new in self._renamed.items()
        ]

    def _users_cells(self, record: dict[str, Any], layout: dict[str, Any]) -> dict[str, Any]:
        fields = record["fields"] if isinstance(record.get("fields"), dict) else {}
        cells = dict.fromkeys(layout.get("columns", ())) | fields
        for own in ("id", "text"):
            if isinstance(column := layout.get(f"{own}_column"), str):
                cells[column] = layout.get(f"{own}_cell", record[own])
        clashing = (x for x in COLUMNS if x in cells and layout.get(f"{x}_column") != x)
        renamed = {name: _free(name, "original_", cells) for name in clashing}
        self._renamed |= renamed
        return {renamed.get(name, name): cell for name, cell in cells.items()}


def csv_cell(value: Any, *, may_be_number: bool = False) -> Any:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str) or not _FORMULA.match(value):
        return value
    return value if may_be_number and _NEGATIVE_NUMBER.fullmatch(value) else f"'{value}"


def _layout(record: dict[str, Any]) -> dict[str, Any]:
    """The line's `table`, or {} if it has none or another tool has used the name."""
    layout = record.get("table")
    if not isinstance(layout, dict) or not isinstance(layout.get("text_column"), str):
        return {}
    columns = layout.get("columns")
    return layout if isinstance(columns, list) and all(isinstance(x, str) for x in columns) else {}


def _our_cells(record: dict[str, Any]) -> dict[str, Any]:
    cells = {name: record.get(name) for name in COLUMNS}
    return cells | {name: "|".join(record.get(name) or ()) or None for name in _LABEL_LISTS}


def _free(name: str, prefix: str, taken: Container[str]) -> str:
    while name in taken:
        name = prefix + name
    return name


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
