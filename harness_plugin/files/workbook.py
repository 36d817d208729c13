"""Excel workbooks: the sheet with the texts, and each cell as Excel shows it."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.cell.read_only import EMPTY_CELL
from openpyxl.utils.escape import unescape

from harness_plugin.core.errors import SecondlookError
from harness_plugin.files.columns import known_names
from harness_plugin.files.header import find_header, split_header
from harness_plugin.files.rows import HEAD, Layout, Row, RowNumbers, Table, filled
from harness_plugin.files.spelling import as_text, fold, quoted

_USUAL_PACKING = 200
"""Real sheets shrink by a factor of 5 to 30 in the archive. One that shrinks by more than this
is mostly one thing repeated, and is read only if it is within the two limits below."""
_MOST_REPEATED_BYTES = 20_000_000
_MOST_REPEATED_TAGS = 200_000


def read_workbook(path: Path, layout: Layout, stack: ExitStack) -> Table:
    """Read the sheet that holds the texts. The file stays open until `stack` closes."""
    with _reading(path):
        _refuse_oversized(path)
        book = _load(path, stack, values=False)
        sheet = _choose_sheet(book, path, layout)
    where = f"{path}, sheet {quoted(sheet.title)}" if len(book.worksheets) > 1 else str(path)
    formulas = RowNumbers("row")

    def saved_values() -> Iterator[tuple[int, Any]]:
        # A generator, so that a workbook without formulas is loaded only once.
        yield from _cells(_load(path, stack, values=True)[sheet.title])

    def all_rows() -> Iterator[Row]:
        values = saved_values()
        with _reading(path):
            for number, cells in _cells(sheet):
                shown = _shown_row(cells)
                if formula_cells := [cell for cell in cells if cell.data_type == "f"]:
                    saved = next(row for at, row in values if at == number)
                    results = {cell.column: cell for cell in saved}
                    for cell in formula_cells:
                        shown[cell.column - 1] = _result(cell, results.get(cell.column, EMPTY_CELL))
                if filled(shown):
                    yield Row(number, shown)

    rows = all_rows()
    head = list(islice(rows, HEAD))
    columns, start, notes = split_header(head, layout, where, "row")
    if len(book.worksheets) > 1 and layout.sheet is None:
        notes.insert(0, f"Read the sheet {quoted(sheet.title)}; --sheet names another.")

    def checked() -> Iterator[Row]:
        roles = (columns.text, columns.id, *columns.gold)
        for row in chain(head[start:], rows):
            if isinstance(row.cell(columns.text), _Suspect):
                formulas.add(row.number)
            # An error such as #N/A is kept as a field, but is nobody's text, id or label.
            cells = (
                None if isinstance(cell, _Error) and at in roles else cell
                for at, cell in enumerate(row.cells)
            )
            yield Row(row.number, [*cells, *[None] * (len(columns.names) - len(row.cells))])
        if formulas.count:
            notes.append(f"The text is an error or a formula with no result in {formulas}.")

    return Table(columns, checked(), "row", notes)


class _Suspect(str):
    """What is left of a comment such as "=) thanks" that a spreadsheet took for a formula."""


class _Error(_Suspect):
    """A cell such as #NAME?."""


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except SecondlookError:
        raise
    except Exception as error:  # openpyxl passes on whatever zipfile and the XML parsers raise
        raise SecondlookError(
            f"{path} is not a readable .xlsx workbook ({str(error)[:120]}). "
            "Save it again as .xlsx or CSV."
        ) from None


def _refuse_oversized(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        for part in archive.infolist():
            if part.file_size > _USUAL_PACKING * part.compress_size and (
                part.file_size > _MOST_REPEATED_BYTES
                or archive.read(part).count(b"<") > _MOST_REPEATED_TAGS
            ):
                raise SecondlookError(
                    f"{path} unpacks to {part.file_size:,} bytes, so a cell or a row in it must "
                    "be oversized. Shorten it, or save the sheet as CSV."
                )


def _load(path: Path, stack: ExitStack, *, values: bool) -> Any:
    stack.enter_context(warnings.catch_warnings())
    warnings.filterwarnings("ignore", module="openpyxl")  # about styles, which are not read
    file = stack.enter_context(path.open("rb"))  # given a path, openpyxl trusts its extension
    book = openpyxl.load_workbook(file, read_only=True, data_only=values, keep_links=False)
    return stack.enter_context(closing(book))


def _choose_sheet(book: Any, path: Path, layout: Layout) -> Any:
    titles = ", ".join(quoted(sheet.title) for sheet in book.worksheets)
    if layout.sheet is not None:
        for sheet in book.worksheets:
            if fold(sheet.title) == fold(layout.sheet):
                return sheet
        raise SecondlookError(f"{path} has no sheet {quoted(layout.sheet)}. It has: {titles}.")

    def promise(sheet: Any) -> int:
        rows = (Row(number, _shown_row(cells)) for number, cells in _cells(sheet))
        head = list(islice((row for row in rows if filled(row.cells)), HEAD))
        if not head or sheet.sheet_state != "visible":
            return 0
        return 2 if known_names(head[find_header(head, layout)].cells, layout) else 1

    promises = [promise(sheet) for sheet in book.worksheets]
    if max(promises) and promises.count(max(promises)) > 1:
        raise SecondlookError(
            f"{path}: which sheet holds the texts? Name it with --sheet. The sheets are: {titles}."
        )
    return book.worksheets[promises.index(max(promises))]


def _cells(sheet: Any) -> Iterator[tuple[int, list[Any]]]:
    """Each row's number, and its cells that hold something. Formats can reach much further."""
    sheet.reset_dimensions()  # some programs record a size that leaves rows out
    for number, row in enumerate(sheet.iter_rows(), 1):
        written = [cell for cell in row if cell is not EMPTY_CELL]
        # A formula's empty result has no value, but has a type other than the default.
        yield number, [x for x in written if x.value is not None or x.data_type != "n"]


def _shown_row(cells: list[Any]) -> list[Any]:
    shown: list[Any] = [None] * max((cell.column for cell in cells), default=0)
    for cell in cells:
        shown[cell.column - 1] = _shown(cell)
    return shown


def _result(cell: Any, saved: Any) -> Any:
    if saved.data_type in ("e", "n") and not _is_number(saved.value):
        return _Suspect(cell.value if isinstance(cell.value, str) else "")
    return _shown(saved)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _shown(cell: Any) -> Any:
    if cell.data_type == "e":
        return _Error(cell.value)
    if isinstance(cell.value, str):
        return unescape(cell.value)  # Excel writes a carriage return as _x000D_
    if _is_number(cell.value) and re.fullmatch("0+", cell.number_format or ""):
        padded = as_text(cell.value).zfill(len(cell.number_format))  # the number 7, shown as 007
        return cell.value if padded == as_text(cell.value) else padded
    return cell.value
