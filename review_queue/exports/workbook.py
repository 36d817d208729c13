"""A table as an xlsx workbook, in which a text is always a text and never a formula."""

import math
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

from lxml.etree import SerialisationError

from review_queue.errors import QueueError, quoted
from review_queue.exports.table import Table
from review_queue.wording import counted

MOST_ROWS = 1_048_576
MOST_COLUMNS = 16_384
CELL_CHARACTERS = 32_767
_EXACT_WHOLE_NUMBERS = 10**15  # Excel keeps fifteen digits
# XML cannot hold these characters. The format writes them as _x0000_, and so must escape that too.
_NEEDS_ESCAPE = re.compile(
    "[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)"
)


def write(table: Table, path: Path) -> list[str]:
    """Returns a sentence on the cells that were too long, if any were."""
    from openpyxl import Workbook  # it takes a while to import, and few exports need it
    from openpyxl.cell import WriteOnlyCell

    if table.count >= MOST_ROWS or len(table.header) > MOST_COLUMNS:
        raise QueueError(
            f"A workbook holds {MOST_ROWS - 1:,} rows and {MOST_COLUMNS:,} columns, and this "
            f"export has {table.count:,} and {len(table.header):,}. Write .csv or .jsonl instead."
        )
    cut, first_cut = 0, ""

    def cell_of(value: Any, number: int, column: str) -> Any:
        nonlocal cut, first_cut
        if value is None or isinstance(value, bool):
            return value
        # Left to itself, openpyxl rounds a number, and takes a text such as =1 for a formula.
        kind, text = ("n", repr(value)) if _is_exact_number(value) else ("s", _escaped(str(value)))
        if len(text) > CELL_CHARACTERS:
            cut, first_cut = cut + 1, first_cut or f"row {number:,}, column {quoted(column)}"
        cell = WriteOnlyCell(sheet, text[:CELL_CHARACTERS])
        cell.data_type = kind
        return cell

    with _sheet_kept_in(path.parent):
        book = Workbook(write_only=True)
        sheet = book.create_sheet("export")
        sheet.freeze_panes = "A2"
        for number, row in enumerate(chain([table.header], table.rows()), 1):
            cells = zip(row, table.header, strict=True)
            sheet.append([cell_of(value, number, column) for value, column in cells])
        book.save(path)
    note = (
        f"A workbook's cell holds {CELL_CHARACTERS:,} characters, so {counted(cut, 'cell')} had "
        f"to be cut short, first in {first_cut}. JSON Lines and CSV hold every cell whole."
    )
    return [note] if cut else []


def _is_exact_number(value: Any) -> bool:
    if isinstance(value, int):
        return abs(value) < _EXACT_WHOLE_NUMBERS
    return isinstance(value, float) and math.isfinite(value)


def _escaped(text: str) -> str:
    return _NEEDS_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", text)


@contextmanager
def _sheet_kept_in(folder: Path) -> Iterator[None]:
    """openpyxl keeps the sheet in a temporary file, which a kill must not leave just anywhere."""
    usual, tempfile.tempdir = tempfile.tempdir, str(folder)
    try:
        yield
    except SerialisationError as error:  # openpyxl writes that file through lxml
        raise OSError(0, f"the disk is full, or refuses to write ({error})") from None
    finally:
        tempfile.tempdir = usual
