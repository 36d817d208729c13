"""What every file format is read into, and which of a table's columns hold what."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import Any, NamedTuple

from harness_plugin.core.errors import SecondlookError
from harness_plugin.files.spelling import fold, quoted

HEAD = 50
"""How many rows are looked at to find the column names."""

_NOUNS = ("text", "comment", "message", "post", "review", "tweet", "sentence", "document")
_TEXT_NAMES = {"body", "content"} | {
    noun + end for noun in _NOUNS for end in ("", "s", "text", "body", "content")
}
_GOLD_NAMES = {"gold", "goldlabel", "goldlabels", "truelabel", "groundtruth"}
_LABEL_NAMES = {"label", "labels"}


@dataclass(frozen=True, slots=True)
class Layout:
    """What the user said about a file. None is "find out"; an empty name is "there is none"."""

    text_column: str | None = None
    id_column: str | None = None
    gold_column: str | None = None
    header: bool = True
    sheet: str | None = None
    encoding: str | None = None


class Row(NamedTuple):
    number: int
    """Its line, or its row as a spreadsheet counts them."""
    cells: Sequence[Any]


class Columns(NamedTuple):
    """The names of a table's columns, and the indices of those that are read."""

    names: list[str]
    text: int
    id: int | None = None
    gold: int | None = None

    def __str__(self) -> str:
        roles = {"text": self.text, "ids": self.id, "gold labels": self.gold}
        return ", ".join(
            f"{role} from {quoted(self.names[at])}" for role, at in roles.items() if at is not None
        )


@dataclass(slots=True)
class Table:
    columns: Columns
    rows: Iterator[Row]
    unit: str = "row"
    """What `Row.number` counts."""
    notes: list[str] = field(default_factory=list)
    """Guesses that the user should hear of. Complete once the rows have been read."""


class Tally:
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


def filled(cells: Sequence[Any]) -> int:
    return sum(
        cell is not None and not (isinstance(cell, str) and not cell.strip()) for cell in cells
    )


def known_names(cells: Sequence[str], layout: Layout) -> int:
    """How many of the text, id and gold columns this row would name, were it the header."""
    names = {fold(cell) for cell in cells if len(cell) < 200}
    roles = (
        (layout.text_column, _TEXT_NAMES),
        (layout.id_column, {"id"} | {f"{noun}id" for noun in _NOUNS}),
        (layout.gold_column, _GOLD_NAMES | _LABEL_NAMES),
    )
    return sum(bool(names & ({fold(given)} if given else usual)) for given, usual in roles)


def find_header(head: Sequence[Row], layout: Layout) -> int:
    """The index of the row of column names among a table's first rows, below any title."""
    best, best_rank, widest = 0, (-1, 0), 0
    usual = median(filled(row.cells) for row in head)
    for index, row in enumerate(head):
        known, width = known_names(row.cells, layout), filled(row.cells)
        # A comment can be the one word "text", but it is not wider than every row above it.
        above = head[max(index - 1, 0)]
        set_off = index <= 3 and (row.number > above.number + 1 or above.cells[0].startswith("#"))
        if known > 1 or width > widest or (known and (layout.text_column or set_off)):
            rank = (
                (known, width) if known and (width > 1 or usual < 2) else (0, int(width >= usual))
            )
            if rank > best_rank:
                best, best_rank = index, rank
        widest = max(widest, width)
    return best


def split_header(
    head: list[Row], layout: Layout, where: str, unit: str
) -> tuple[Columns, int, list[str]]:
    """Choose the columns from a table's first rows. Also return how many rows precede the data,
    and a note on those that were passed over."""
    if not head:
        raise SecondlookError(f"{where} has no rows. Export or save it again.")
    if not layout.header:
        names = [str(n + 1) for n in range(max(len(row.cells) for row in head))]
        return choose_columns(names, head, layout, where), 0, []
    at = find_header(head, layout)
    titles = Tally(unit)
    for row in head[:at]:
        titles.add(row.number)
    names = [cell.strip() for cell in head[at].cells]
    notes = [f"Passed over {titles}, above the column names."] if at else []
    return choose_columns(names, head[at + 1 :], layout, where), at + 1, notes


def choose_columns(names: list[str], sample: Sequence[Row], layout: Layout, where: str) -> Columns:
    folded = [fold(name) for name in names]
    shown = [quoted(name) for name in names if name]
    listing = f"The columns are: {', '.join(shown[:40])}{', …' if len(shown) > 40 else ''}."
    given = {"text": layout.text_column, "id": layout.id_column, "gold": layout.gold_column}
    taken = {fold(name) for name in given.values() if name}

    def pick(role: str, *usual: set[str]) -> int | None:
        if (name := given[role]) is None:
            tiers = ([i for i, x in enumerate(folded) if x in tier - taken] for tier in usual)
            found = next(filter(None, tiers), [])
        elif not name:
            return None
        else:
            found = [i for i, x in enumerate(names) if x == name]
            found = found or [i for i, x in enumerate(folded) if x == fold(name)]
            if not found:
                raise SecondlookError(f"{where} has no column {quoted(name)}. {listing}")
        if len(found) > 1:
            distinct = len({names[i] for i in found}) == len(found)
            raise SecondlookError(
                f"{where}: {' and '.join(quoted(names[i]) for i in found)} could each be the "
                f"{role} column. {f'Name one with --{role}-column' if distinct else 'Rename one'}. "
                + listing
            )
        return found[0] if found else None

    text = pick("text", _TEXT_NAMES)
    # Beside a comment, post_id is its parent's id, so only the text's own noun counts.
    nouns = [noun for noun in _NOUNS if text is not None and folded[text].startswith(noun)]
    own = {f"{noun}id" for noun in nouns}
    id_ = pick("id", {"id"}, own, {"commentid"} if nouns in ([], ["text"]) else set())
    # Beside a confidence, a label is some model's guess.
    gold = pick("gold", _GOLD_NAMES, set() if "confidence" in folded else _LABEL_NAMES)
    if text is None:
        rest = [i for i, name in enumerate(names) if name and i not in (id_, gold)]
        named = id_ is not None or gold is not None
        if len(rest) == 1 and (not layout.header or (named and _is_prose(sample, rest[0]))):
            text = rest[0]
        else:
            hint = " If its first row is already data, add --no-header." if layout.header else ""
            raise SecondlookError(
                f"{where}: which column holds the text? Name it with --text-column. "
                f"{listing}{'' if named else hint}"
            )
    return Columns(names, text, id_, gold)


def _is_prose(sample: Sequence[Row], column: int) -> bool:
    cells = [row.cells[column] for row in sample if column < len(row.cells)]
    words = [
        sum(word.isalpha() for word in cell.split()) for cell in cells if isinstance(cell, str)
    ]
    return bool(words) and median(words) >= 3
