"""Which row of a sheet or a CSV file holds the column names, below any title."""

from collections.abc import Sequence
from itertools import compress, pairwise
from statistics import median_low

from harness_plugin.core.errors import SecondlookError
from harness_plugin.files.columns import (
    LOOSE_TEXT_NAMES,
    choose_columns,
    folded_cells,
    is_prose,
    known_names,
    listing,
)
from harness_plugin.files.rows import Columns, Layout, Row, RowNumbers, filled
from harness_plugin.files.spelling import as_text, fold

_TITLE_ROWS = 3
"""Below this many rows, an empty row no longer shows that the table starts after it."""
_LONGEST_NAME = 40
"""A row with a longer cell is taken for data, and not for a second candidate for the header."""


def find_header(head: Sequence[Row], layout: Layout) -> int:
    """The index of the likeliest row of column names among a table's first rows.

    It is the row that the user points to. Otherwise it is the first row with usual names that
    stands where a table can begin, since further down such words are somebody's comment.
    """
    if layout.header_row:
        return next((i for i, row in enumerate(head) if row.number >= layout.header_row), 0)
    # The first cell always counts, because pandas gives its index no name.
    widths = [filled(row.cells[1:]) + 1 for row in head]
    if name := layout.text_column:
        named = [i for i, row in enumerate(head) if fold(name) in folded_cells(row.cells)]
        if named:
            return max(named, key=lambda index: widths[index] > 1)
    full = [width >= median_low(widths) for width in widths]
    known = [known_names(row.cells, layout) for row in head] + [0]
    set_off = _set_off(head)
    for at in range(len(head)):
        widest = widths[at] > max(widths[:at], default=0)
        after_title = at > 0 and set_off[at - 1]
        if known[at] > 1 and (widest or after_title or sum(full[:at]) < 2):
            return at
        begins = widest or (after_title and at <= _TITLE_ROWS)
        if known[at] and full[at] and begins and not (set_off[at] and known[at + 1] > 1):
            return at
    return next((i for i in range(len(head)) if full[i] and not set_off[i]), 0)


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
    if layout.header_row not in (None, head[at].number):
        raise SecondlookError(
            f"{where}: {unit} {layout.header_row} is empty, or is not among its first "
            f"{len(head)} rows. Correct --header-row."
        )
    if not layout.header_row and (rival := _rival(head, at, layout)):
        raise SecondlookError(
            f"{where}: the column names could be on {unit} {head[at].number} "
            f"({listing(head[at].cells)}) or on {unit} {rival.number} ({listing(rival.cells)}). "
            f"Name the text's column with --text-column, or the {unit} with --header-row."
        )
    titles = RowNumbers(unit)
    for row in head[:at]:
        titles.add(row.number)
    names = [as_text(cell).strip() for cell in head[at].cells]
    notes = [f"Passed over {titles}, above the column names."] if at else []
    return choose_columns(names, head[at + 1 :], layout, where), at + 1, notes


def _rival(head: Sequence[Row], at: int, layout: Layout) -> Row | None:
    """A later row that would be the header, if the one at `at` were a title."""
    known, below = known_names(head[at].cells, layout), head[at + 1 :]

    def may_name_text(row: Row) -> bool:
        return not layout.text_column or fold(layout.text_column) in folded_cells(row.cells)

    for row in below:
        if may_name_text(row) and known_names(row.cells, layout) > max(known, 1):
            return row
    # "Reviews, March" may begin a title if an empty row soon follows, and no review does.
    loose = [i for i, cell in enumerate(head[at].cells) if folded_cells([cell]) & LOOSE_TEXT_NAMES]
    if known == 1 and loose:
        for row in filter(may_name_text, compress(below[:_TITLE_ROWS], _set_off(head)[at:])):
            brief = all(len(as_text(cell)) <= _LONGEST_NAME for cell in row.cells)
            if brief and (known_names(row.cells, layout) or not is_prose([row], loose[0])):
                return row
    return None


def _set_off(head: Sequence[Row]) -> list[bool]:
    """For each row, whether it looks like a title: an empty row follows, or it starts with #."""
    gaps = [below.number > row.number + row.lines for row, below in pairwise(head)]
    double_spaced = all(gaps) and len(gaps) > 2
    return [
        (gap and not double_spaced) or as_text(row.cells[0]).startswith("# ")
        for row, gap in zip(head, gaps, strict=False)
    ] + [False]
