"""CSV and TSV, whichever separator and quoting they were saved with."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice

from harness_plugin.core.errors import SecondlookError
from harness_plugin.files.columns import known_names
from harness_plugin.files.header import find_header, split_header
from harness_plugin.files.rows import HEAD, Layout, Row, RowNumbers, Table, filled
from harness_plugin.files.text_file import MAX_LINE, TextFile

_SEPARATORS = "\t,;|"  # tabs win a tie: comments are full of commas, and seldom have tabs
_NO_SEPARATOR = "\udc00"  # `TextFile.lines` never yields a surrogate
_GUARD = re.compile(r"\A'(?='*[=+\-@\t\r\n])")
"""The apostrophe with which `secondlook export` keeps a text from being run as a formula."""
_EXCEL_HINT = re.compile(r'"?sep=([^\w\s"]|\t)"?\s*', re.IGNORECASE)


class _QuoteError(SecondlookError):
    """The file's double quotes cannot be read as enclosing cells."""


def read_delimited(file: TextFile, layout: Layout) -> Table:
    separator = _separator(file, layout)
    quoting = _uses_quotes(file, separator) if layout.quoting is None else layout.quoting
    rows = _rows(file, separator, quoting=quoting)
    head = list(islice(rows, HEAD))
    columns, start, notes = split_header(head, layout, str(file.path), "line")
    if not quoting and layout.quoting is None:
        notes.append("Its double quotes do not enclose cells, so they were read as text.")

    def checked() -> Iterator[Row]:
        width = len(columns.names)
        named = max(index + 1 for index, name in enumerate(columns.names) if name)
        exported = "decided_by" in columns.names
        short = RowNumbers("line")
        for row in chain(head[start:], rows):
            if len(row.cells) > width and filled(row.cells[width:]):
                raise SecondlookError(
                    f"{file.path}, line {row.number}: {len(row.cells)} cells under {width} column "
                    f"names. Put double quotes around a text that contains {separator!r}."
                )
            if len(row.cells) < named:
                short.add(row.number)
            yield Row(row.number, [_GUARD.sub("", x) for x in row.cells]) if exported else row
        if short.count:
            notes.append(
                f"Fewer cells than column names on {short}. If a line break split a text there, "
                "put double quotes around that text."
            )

    return Table(columns, checked(), "line", notes)


def looks_delimited(file: TextFile, layout: Layout) -> bool:
    """Whether a .txt file is a table, as Excel's "Unicode Text" is, and not one text a line."""
    separator = _best_separators(file, layout)[0]
    head = _sample(file, separator)
    if not head or separator == _NO_SEPARATOR:
        return False
    if known_names(head[find_header(head, layout)].cells, layout) > (separator != "\t"):
        return True
    return separator == "\t" and len(head) > 1 and all(filled(row.cells) > 1 for row in head)


def _separator(file: TextFile, layout: Layout) -> str:
    first, *equals = _best_separators(file, layout)
    if equals and first != "\t" and _NO_SEPARATOR not in equals:
        raise SecondlookError(
            f"{file.path}: its cells could be separated by {first!r} or by {equals[0]!r}. "
            "Name one with --separator."
        )
    return first


def _best_separators(file: TextFile, layout: Layout) -> list[str]:
    """The separators that reveal the most column names, and then the most even rows."""
    if layout.separator is not None:
        return [layout.separator or _NO_SEPARATOR]
    if hint := _EXCEL_HINT.fullmatch(next(file.lines(), "")):
        return [hint[1]]

    def fit(separator: str) -> tuple[int, float]:
        head = _sample(file, separator)
        if not head:
            return 0, 0
        at = find_header(head, layout) if layout.header else 0
        known = known_names(head[at].cells, layout) if layout.header else 0
        width = len(head[at].cells)
        if separator == _NO_SEPARATOR:
            # One column is always even, so this is how even a split must be to beat it.
            return known, 0.9 if not layout.header else 0.6 if known else 0.01
        even = sum(len(row.cells) == width for row in head[at:]) / len(head)
        return known, even if width > 1 else 0

    fits = {separator: fit(separator) for separator in _SEPARATORS + _NO_SEPARATOR}
    return [separator for separator, found in fits.items() if found == max(fits.values())]


def _sample(file: TextFile, separator: str) -> list[Row]:
    head: list[Row] = []
    with suppress(_QuoteError):  # the real reading reports it
        head.extend(islice(_rows(file, separator, quoting=True, strict=False), HEAD))
    return head


def _uses_quotes(file: TextFile, separator: str) -> bool:
    """Spreadsheets quote cells in a TSV; scripts do not, and there a quote is part of the text."""
    if separator not in ("\t", _NO_SEPARATOR):
        return True
    doubtful, doubled = None, False
    try:
        for row in _rows(file, separator, quoting=True):
            for cell in (cell for cell in row.cells if "\n" in cell or "\r" in cell):
                doubled |= '"' in cell  # only a program that quotes cells writes that as ""
                doubtful = doubtful or (row.number if separator in cell else None)
    except _QuoteError:
        # Unless each line is a full row, this may as well be a quoted file that is damaged.
        return len({len(row.cells) for row in _rows(file, separator, quoting=False)}) > 1
    if doubtful and not doubled:
        raise SecondlookError(
            f"{file.path}, line {doubtful}: a double quote opens here and closes on a later line, "
            "with tabs between. Add --quoting if that is one cell, or --no-quoting if each line "
            "is a row and the quotes are part of the texts."
        )
    return True


def _rows(file: TextFile, separator: str, *, quoting: bool, strict: bool = True) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    lines: list[str] = []

    def noted() -> Iterator[str]:
        for line in file.unfenced_lines():
            lines.append(line)
            yield line

    reader = csv.reader(
        noted(),
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quoting else csv.QUOTE_NONE,
        skipinitialspace=quoting,  # people type `1, "hello, you"`
        strict=strict,
    )
    number = 1
    try:
        for cells in reader:
            if filled(cells) and not (number == 1 and _EXCEL_HINT.fullmatch(separator.join(cells))):
                exact = _with_spaces(cells, lines, separator) if quoting else cells
                yield Row(number, exact, len(lines))
            number = reader.line_num + 1
            lines.clear()
    except csv.Error as error:
        problem = (
            f"a cell has over {MAX_LINE:,} characters, or its opening quote is never closed"
            if "field larger" in str(error)
            else "a cell starts with a double quote but does not end with one"
        )
        raise _QuoteError(
            f"{file.path}, line {number}: {problem}. Put double quotes around the whole text, and "
            'write each quote inside it twice: "she said ""no""". If no cell of this file is in '
            "quotes, add --no-quoting."
        ) from None


def _with_spaces(cells: list[str], lines: Iterable[str], separator: str) -> list[str]:
    """The cells with the leading spaces that were skipped in the search for an opening quote."""
    if not any(line.startswith(" ") or f"{separator} " in line for line in lines):
        return cells
    spaced = next(csv.reader(lines, delimiter=separator))
    same = [cell.lstrip(" ") for cell in spaced] == [cell.lstrip(" ") for cell in cells]
    return spaced if same else cells
