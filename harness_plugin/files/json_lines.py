"""JSON Lines, and the single JSON array or object that is often saved in its place."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any

from harness_plugin.core.errors import SecondlookError
from harness_plugin.files.cells import Number, dotted
from harness_plugin.files.columns import (
    TEXT_NAMES,
    choose_columns,
    columns_called,
    folded_cells,
    listing,
)
from harness_plugin.files.rows import ABSENT, HEAD, Layout, Row, Table
from harness_plugin.files.spelling import fold, quoted
from harness_plugin.files.text_file import TextFile

MAX_DOCUMENT = 100_000_000
"""In characters. One JSON array or object cannot be streamed."""
_MAX_KEYS = 1000
_MAX_INNER_KEYS = 100
"""An object with more keys than this is a look-up table, such as votes by user, and one cell."""
_OUR_BULK = {"evidence", "explanation", "methods", "source", "table", "fields"}

# pandas writes NaN for null.
_DECODER = json.JSONDecoder(parse_int=Number, parse_float=Number, parse_constant=lambda _: None)

Numbered = Iterator[tuple[int, Any]]


def read_json_lines(file: TextFile, layout: Layout) -> Table:
    values, unit, notes = _records(file, layout)

    def objects() -> Numbered:
        for number, value in values():
            if not isinstance(value, dict | str):
                raise SecondlookError(
                    f'{file.path}, {unit} {number}: not an object. Write {{"text": "..."}}.'
                )
            yield number, _without_our_bulk(value) if isinstance(value, dict) else {"text": value}

    try:
        names, whole = _column_names(objects(), notes)
    except RecursionError:
        raise SecondlookError(f"{file.path} is nested too deeply. Flatten its objects.") from None
    if not names:
        raise SecondlookError(f"{file.path} has no rows. Export or save it again.")
    columns = list(dict.fromkeys(names.values()))

    def rows() -> Iterator[Row]:
        for number, entry in objects():
            cells: dict[Any, Any] = {}
            for key, value in entry.items():
                cells.update([(key, value)] if key in whole else dotted(key, value))
            cells = {names.get(name): value for name, value in cells.items()}
            yield Row(number, [cells.get(name, ABSENT) for name in columns])

    sample = list(islice(rows(), HEAD))
    return Table(choose_columns(columns, sample, layout, str(file.path)), rows(), unit, notes)


def looks_like_json(file: TextFile) -> bool:
    try:
        return isinstance(next(_lines(file), (0, None))[1], dict)
    except SecondlookError:
        return False


def _column_names(objects: Numbered, notes: list[str]) -> tuple[dict[str, str], set[str]]:
    """Each key's column, and the keys whose objects stay whole. The gold label may first appear
    on the last line, so every line is asked."""
    inner: dict[str, dict[str, None]] = {}
    spellings: dict[str, str] = {}
    columns: dict[str, str] = {}
    left_out = False
    for _, entry in objects:
        for key, value in entry.items():
            if key not in inner:
                if len(inner) >= _MAX_KEYS:
                    left_out = True
                    continue
                # "Text" on one line is "text" on another, but on the same line they are two.
                first = spellings.setdefault(fold(key), key)
                inner[key], columns[key] = {}, key if first in entry else first
            if len(inner[key]) <= _MAX_INNER_KEYS:
                inner[key].update((name, None) for name, _ in dotted(key, value))
    if left_out:
        notes.append(f"It has over {_MAX_KEYS:,} different keys, and the later ones are not kept.")
    whole = {key for key, names in inner.items() if len(names) > _MAX_INNER_KEYS}
    names = (name for key in inner for name in ([key] if key in whole else inner[key]))
    return {name: columns.get(name, name) for name in names}, whole


def _without_our_bulk(entry: dict[str, Any]) -> dict[str, Any]:
    """A prediction that is scored again has its document's fields, and not its old evidence."""
    if not {"format", "task", "labels", "confidence"} <= entry.keys():
        return entry
    fields = entry["fields"] if isinstance(entry.get("fields"), dict) else {}
    rest = {key: value for key, value in entry.items() if key not in _OUR_BULK}
    return rest | {key: value for key, value in fields.items() if key not in rest}


def _records(file: TextFile, layout: Layout) -> tuple[Callable[[], Numbered], str, list[str]]:
    """A way to go through the file's records, what they are called, and a note on which."""
    start = list(islice(filter(None, map(str.strip, file.unfenced_lines(MAX_DOCUMENT))), 2))
    if len(start) != 1 and not (start and (start[0][0] == "[" or start[0][-1] in "{[,")):
        if not layout.records:
            return lambda: _lines(file), "line", []
        return lambda: enumerate(_pages(file, layout.records or ""), 1), "record", []
    document = _whole(file)
    if layout.records is None and (keyed := _keyed_records(document, layout)):
        return lambda: enumerate(keyed, 1), "record", []
    name = layout.records if layout.records is not None else _choose_list(document, file, layout)
    if name:
        records = _list_called(name, document, str(file.path))
        notes = [] if layout.records else [f"Read the list {quoted(name)}; see --records."]
        return lambda: enumerate(records, 1), "record", notes
    if isinstance(document, list):
        return lambda: enumerate(document, 1), "element", []
    return lambda: enumerate([document], 1), "line", []


def _pages(file: TextFile, name: str) -> Iterator[Any]:
    for number, page in _lines(file):
        yield from _list_called(name, page, f"{file.path}, line {number}")


def _lists(document: Any) -> dict[str, list[Any]]:
    if not isinstance(document, dict):
        return {}
    cells = (cell for key, value in document.items() for cell in dotted(key, value))
    return {name: value for name, value in cells if isinstance(value, list)}


def _list_called(name: str, document: Any, where: str) -> list[Any]:
    lists = _lists(document)
    if len(found := columns_called(name, list(lists))) != 1:
        others = f"Its lists are: {listing(list(lists))}." if lists else "Leave out --records."
        raise SecondlookError(f"{where} has no list {quoted(name)}. {others}")
    return list(lists.values())[found[0]]


def _text_names(layout: Layout) -> set[str]:
    return {fold(layout.text_column)} if layout.text_column else TEXT_NAMES


def _has_text(layout: Layout, record: dict[str, Any]) -> bool:
    cells = (cell for key, value in record.items() for cell in dotted(key, value))
    return bool(
        folded_cells([name for name, x in cells if isinstance(x, str)]) & _text_names(layout)
    )


def _keyed_records(document: Any, layout: Layout) -> list[dict[str, Any]]:
    """The records of an object that has one under each id, or that has a column under each name
    as pandas writes it. Empty for any other."""
    if not isinstance(document, dict) or not all(isinstance(x, dict) for x in document.values()):
        return []
    values = list(islice(document.values(), HEAD))
    if not values or not all(x.keys() & values[0].keys() for x in values):
        return []
    if folded_cells(list(document)) & _text_names(layout):
        if not all(key.isdecimal() for key in values[0]):
            return []
        return [{name: x.get(row) for name, x in document.items()} for row in values[0]]
    if len(values) < 2:
        return []
    return [({"key": key} if "id" in x else {"id": key}) | x for key, x in document.items()]


def _choose_list(document: Any, file: TextFile, layout: Layout) -> str:
    """The name of an object's one list of records, or "" where the object is itself the record."""
    wanted, has_text = _text_names(layout), partial(_has_text, layout)
    firsts = {name: values[0] for name, values in _lists(document).items() if values}
    lists = {name: first for name, first in firsts.items() if isinstance(first, dict)}
    if len(firsts) == 1 and folded_cells(list(firsts)) & wanted and not has_text(document):
        return next(iter(firsts))  # such as {"comments": ["first", "second"]}
    choices = [name for name, record in lists.items() if has_text(record)]
    choices += [""] if lists and has_text(document) else []
    choices = choices or list(lists) or [""]
    if len(choices) > 1:
        itself = " Give --records '' if the file is one record." if "" in choices else ""
        raise SecondlookError(
            f"{file.path}: which list holds the records? Name it with --records. "
            f"Its lists are: {listing(list(lists))}.{itself}"
        )
    return choices[0]


def _lines(file: TextFile) -> Numbered:
    for number, line in enumerate(file.unfenced_lines(), 1):
        if line.strip():
            yield number, _parse(line.strip(), file, number)


def _whole(file: TextFile) -> Any:
    lines, size = [], 0
    for line in file.unfenced_lines(MAX_DOCUMENT):
        lines.append(line)
        if (size := size + len(line)) > MAX_DOCUMENT:
            raise SecondlookError(
                f"{file.path} is one JSON value of over {MAX_DOCUMENT:,} characters. "
                "Save it as JSON Lines, one object a line."
            )
    return _parse("".join(lines), file, 1)


def _parse(content: str, file: TextFile, number: int) -> Any:
    try:
        return _DECODER.decode(content)
    except json.JSONDecodeError as error:
        problem = f"line {number + error.lineno - 1}: not JSON ({error.msg}, column {error.colno})"
    except RecursionError:
        problem = f"line {number}: nested too deeply"
    raise SecondlookError(f'{file.path}, {problem}. Write one object a line: {{"text": "..."}}.')
