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
from openpyxl.utils.escape import unescape

from harness_plugin.core.errors import SecondlookError
from harness_plugin.files.columns import (
    HEAD,
    Layout,
    Row,
    Table,
    Tally,
    filled,
    find_header,
    known_names,
    split_header,
)
from harness_plugin.files.spelling import as_text, fold, quoted


def read_workbook(path: Path, layout: Layout, stack: ExitStack) -> Table:
    """Read the sheet that holds the texts. The file stays open until `stack` closes."""
    with _reading(path):
        _refuse_oversized(path)
        book = _load(path, stack, values=False)
        sheet = _choose_sheet(book, path, layout)
    where = f"{path}, sheet {quoted(sheet.title)}" if len(book.worksheets) > 1 else str(path)
    formulas = Tally("row")

    def saved_values() -> Iterator[tuple[int, Any]]:
        # A generator, so that a workbook without formulas is loaded only once.
        yield from _cells(_load(path, stack, values=True)[sheet.title])

    def all_rows() -> Iterator[Row]:
        values = saved_values()
        with _reading(path):
            for number, cells in _cells(sheet):
                shown = [_shown(cell) for cell in cells]
                if any(cell.data_type == "f" for cell in cells):
                    saved = next(row for at, row in values if at == number)
                    shown = [_result(*pair) for pair in zip(cells, saved, strict=True)]
                if filled(shown):
                    yield Row(number, shown)

    rows = all_rows()
    head = list(islice(rows, HEAD))
    columns, start, notes = split_header(head, layout, where, "row")
    if len(book.worksheets) > 1 and layout.sheet is None:
        notes.insert(0, f"Read the sheet {quoted(sheet.title)}; --sheet names another.")

    def checked() -> Iterator[Row]:
        for row in chain(head[start:], rows):
            if any(isinstance(cell, _Suspect) for cell in row.cells[columns.text :][:1]):
                formulas.add(row.number)
            yield row
        if formulas.count:
            notes.append(f"The text is an error or a formula with no result in {formulas}.")

    return Table(columns, checked(), "row", notes)


class _Suspect(str):
    """What is left of a comment such as "=) thanks" that a spreadsheet took for a formula."""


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
            if part.file_size > max(20_000_000, 200 * part.compress_size):
                raise SecondlookError(
                    f"{path} unpacks to {part.file_size:,} bytes, so a cell in it must be "
                    "oversized. Shorten it, or save the sheet as CSV."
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
        rows = (Row(number, [_shown(cell) for cell in cells]) for number, cells in _cells(sheet))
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


def _cells(sheet: Any) -> Iterator[tuple[int, Any]]:
    sheet.reset_dimensions()  # some programs record a size that leaves rows out
    return enumerate(sheet.iter_rows(), 1)


def _result(cell: Any, saved: Any) -> str:
    if cell.data_type == "f" and saved.data_type in ("e", "n") and not _is_number(saved.value):
        return _Suspect(cell.value if isinstance(cell.value, str) else "")
    return _shown(saved)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _shown(cell: Any) -> str:
    if cell.data_type == "e":
        return _Suspect("")
    if isinstance(cell.value, str):
        return unescape(cell.value)  # Excel writes a carriage return as _x000D_
    text = as_text(cell.value)
    if _is_number(cell.value) and re.fullmatch("0+", cell.number_format or ""):
        return text.zfill(len(cell.number_format))  # the number 7, shown as 007
    return text
