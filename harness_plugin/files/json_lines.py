"""JSON Lines, and the single JSON array that is often saved in its place."""

import json
from collections.abc import Iterator
from itertools import islice
from typing import Any

from harness_plugin.core.errors import SecondlookError
from harness_plugin.files.columns import HEAD, Layout, Row, Table, choose_columns
from harness_plugin.files.spelling import fold
from harness_plugin.files.text_file import TextFile

MAX_ARRAY_BYTES = 100_000_000
"""An array cannot be streamed."""
_MAX_KEYS = 1000

# Numbers stay as they were written, so that a long id is not rounded. pandas writes NaN for null.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None)


def read_json_lines(file: TextFile, layout: Layout) -> Table:
    first = next((line for line in file.unfenced_lines(MAX_ARRAY_BYTES) if line.strip()), "")
    unit = "element" if first.lstrip().startswith("[") else "line"

    def objects() -> Iterator[tuple[int, dict[str, Any]]]:
        for number, value in enumerate(_array(file), 1) if unit == "element" else _lines(file):
            if not isinstance(value, dict | str):
                raise SecondlookError(
                    f'{file.path}, {unit} {number}: not an object. Write {{"text": "..."}}.'
                )
            yield number, value if isinstance(value, dict) else {"text": value}

    # The gold label may first appear on the last line, so every line is asked for its keys.
    names: dict[str, str] = {}
    for _, entry in objects():
        if len(names) < _MAX_KEYS:
            for key in entry:
                names.setdefault(fold(key), key)
    if not names:
        raise SecondlookError(f"{file.path} has no rows. Export or save it again.")

    def rows() -> Iterator[Row]:
        for number, entry in objects():
            values = {fold(key): value for key, value in entry.items()}
            yield Row(number, [entry.get(name, values.get(key)) for key, name in names.items()])

    sample = list(islice(rows(), HEAD))
    return Table(choose_columns(list(names.values()), sample, layout, str(file.path)), rows(), unit)


def looks_like_json(file: TextFile) -> bool:
    try:
        return isinstance(next(_lines(file), (0, None))[1], dict)
    except SecondlookError:
        return False


def _lines(file: TextFile) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(file.unfenced_lines(), 1):
        if line.strip():
            yield number, _parse(line.strip(), file, number)


def _array(file: TextFile) -> list[Any]:
    if file.path.stat().st_size > MAX_ARRAY_BYTES:
        raise SecondlookError(
            f"{file.path} is one JSON array of over {MAX_ARRAY_BYTES:,} bytes. "
            "Save it as JSON Lines, one object a line."
        )
    return _parse("".join(file.unfenced_lines(MAX_ARRAY_BYTES)), file, 1)


def _parse(content: str, file: TextFile, number: int) -> Any:
    try:
        return _DECODER.decode(content)
    except json.JSONDecodeError as error:
        problem = f"line {number + error.lineno - 1}: not JSON ({error.msg}, column {error.colno})"
    except RecursionError:
        problem = f"line {number}: nested too deeply"
    raise SecondlookError(f'{file.path}, {problem}. Write one object a line: {{"text": "..."}}.')
