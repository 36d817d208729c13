"""CSV and TSV, whichever separator and quoting they were saved with."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import TYPE_CHECKING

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
from harness_plugin.files.text_file import MAX_LINE, TextFile

if TYPE_CHECKING:
    from _csv import Reader

_SEPARATORS = "\t,;|"  # tabs win a tie: comments are full of commas, and seldom have tabs
_NO_SEPARATOR = "\udc00"  # `TextFile.lines` never yields a surrogate
_GUARD = re.compile(r"\A'(?='*[=+\-@\t\n])")
"""The apostrophe with which `secondlook export` keeps a text from being run as a formula."""
_EXCEL_HINT = re.compile(r'"?sep=([^\w\s"]|\t)"?\s*', re.IGNORECASE)


def read_delimited(file: TextFile, layout: Layout) -> Table:
    separator, quoting = _separator(file, layout), True
    if separator in ("\t", _NO_SEPARATOR):
        quoting = _uses_quotes(file, separator)
    rows = _rows(file, separator, quoting)
    head = list(islice(rows, HEAD))
    columns, start, notes = split_header(head, layout, str(file.path), "line")
    if not quoting:
        notes.append("Its double quotes do not enclose cells, so they were read as text.")

    def checked() -> Iterator[Row]:
        width = len(columns.names)
        named = max(index + 1 for index, name in enumerate(columns.names) if name)
        exported = "decided_by" in columns.names
        short = Tally("line")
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
    separator = _separator(file, layout)
    head = _sample(file, separator)
    if not head or separator == _NO_SEPARATOR:
        return False
    if known_names(head[find_header(head, layout)].cells, layout) > (separator != "\t"):
        return True
    return separator == "\t" and len(head) > 1 and all(filled(row.cells) > 1 for row in head)


def _separator(file: TextFile, layout: Layout) -> str:
    """The separator that reveals the most column names, and then the most even rows."""
    if hint := _EXCEL_HINT.fullmatch(next(file.lines(), "")):
        return hint[1]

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

    return max(_SEPARATORS + _NO_SEPARATOR, key=fit)


def _reader(file: TextFile, separator: str, *, quoting: bool, strict: bool) -> "Reader":
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    return csv.reader(
        file.unfenced_lines(),
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quoting else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=strict,
    )


def _sample(file: TextFile, separator: str) -> list[Row]:
    reader = _reader(file, separator, quoting=True, strict=False)
    head: list[Row] = []
    with suppress(csv.Error):  # the real reading reports it
        for cells in islice(filter(filled, reader), HEAD):
            head.append(Row(reader.line_num, cells))
    return head


def _uses_quotes(file: TextFile, separator: str) -> bool:
    """Spreadsheets quote cells in a TSV; scripts do not, and there a quote is part of the text."""
    try:
        rows = sum(1 for _ in _rows(file, separator, quoting=True))
    except SecondlookError:
        rows = None
    widths = Counter(len(row.cells) for row in _rows(file, separator, quoting=False))
    if separator == _NO_SEPARATOR:
        return rows is not None
    # Where every line is a full row by itself, a quote that seems to join lines is only text.
    return len(widths) > 1 or rows == widths.total()


def _rows(file: TextFile, separator: str, quoting: bool) -> Iterator[Row]:
    reader = _reader(file, separator, quoting=quoting, strict=True)
    number = 1
    try:
        for cells in reader:
            if filled(cells) and not (number == 1 and _EXCEL_HINT.fullmatch(separator.join(cells))):
                yield Row(number, cells)
            number = reader.line_num + 1
    except csv.Error as error:
        problem = (
            f"a cell has over {MAX_LINE:,} characters, or its opening quote is never closed"
            if "field larger" in str(error)
            else "a cell starts with a double quote but does not end with one"
        )
        raise SecondlookError(
            f"{file.path}, line {number}: {problem}. Put double quotes around the whole text, and "
            'write each quote inside it twice: "she said ""no""".'
        ) from None
