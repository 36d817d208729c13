"""The lists that a Python program gives, as the documents that a table of them would give."""

from collections.abc import Iterable, Mapping
from itertools import chain
from os import PathLike
from typing import Any

from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.ids import content_ids
from harness_plugin.core.label_set import LabelSet
from harness_plugin.files.cells import as_json
from harness_plugin.files.gold import GoldReader, UnknownLabelError
from harness_plugin.files.row_reader import MAX_TEXT, Document
from harness_plugin.files.spelling import as_text, quoted, tidy


def listed_documents(
    label_set: LabelSet,
    texts: Iterable[str],
    *,
    ids: Iterable[str] | None,
    gold: Iterable[Any] | None,
    fields: Iterable[Any] | None,
    priority: Iterable[Any] | None,
) -> list[Document]:
    cells = strings(texts, "texts")
    tidied, count = [tidy(cell) for cell in cells], len(cells)
    names = (
        list(content_ids(tidied)) if ids is None else _one_each(strings(ids, "ids"), "ids", count)
    )
    own = {"text": cells} if ids is None else {"id": names, "text": cells}
    rows = [
        _fields(given, index, {name: column[index] for name, column in own.items()})
        for index, given in enumerate(_one_each(fields, "fields", count))
    ]
    for name in label_set.template_fields:
        if rows and not any(name in row for row in rows):
            raise SecondlookError(f"The template asks for {{fields.{name}}}. Give it in `fields`.")
    shape: dict[str, Any] = {"columns": list(dict.fromkeys(chain(own, *rows)))}
    shape |= {f"{name}_column": name for name in own}
    labels, priorities = _one_each(gold, "gold", count), _one_each(priority, "priority", count)
    reader = GoldReader(label_set)
    documents: dict[str, Document] = {}
    for index, (id_, text, cell) in enumerate(zip(names, tidied, cells, strict=True)):
        if not 0 < len(text) <= MAX_TEXT:
            raise SecondlookError(
                f"texts[{index}] has {len(text):,} characters. It needs 1 to {MAX_TEXT:,}."
            )
        if not id_ or id_ in documents:
            raise SecondlookError(f"ids[{index}], {quoted(id_)}, is empty or is not unique.")
        number = as_json(priorities[index])
        if isinstance(number, bool) or not isinstance(number, int | float | None):
            raise SecondlookError(f"priority[{index}] is not a number. Give a number or None.")
        try:
            found = reader.read(labels[index])
        except UnknownLabelError as error:
            raise SecondlookError(f"gold[{index}]: {error}") from None
        table = shape if cell == text else shape | {"text_cell": cell}
        documents[id_] = Document(id_, text, found, rows[index] or None, number, table)
    return list(documents.values())


def strings(values: Iterable[str], what: str) -> list[str]:
    if isinstance(values, str | bytes | PathLike):
        other = ", or read_label_set(path)" if what == "labels" else ""
        raise SecondlookError(f"{what} is one string. Give a list of strings{other}.")
    listed = list(values)
    for index, value in enumerate(listed):
        if not isinstance(value, str):
            raise SecondlookError(f"{what}[{index}] is a {type(value).__name__}, not a string.")
    return listed


def _one_each(values: Iterable[Any] | None, what: str, count: int) -> list[Any]:
    listed = [None] * count if values is None else list(values)
    if len(listed) != count:
        raise SecondlookError(
            f"{what} has {len(listed):,} entries for {count:,} texts. Give one each."
        )
    return listed


def _fields(given: Any, index: int, own: Mapping[str, str]) -> dict[str, Any]:
    """A whole row may be given, so a field that only repeats the text or the id is left out."""
    if not isinstance(given, Mapping | None):
        raise SecondlookError(
            f"fields[{index}] is a {type(given).__name__}. Give a dictionary for each text; for a "
            'data frame, that is frame.to_dict("records").'
        )
    return {
        f"original_{name}" if name in own else name: value
        for name, value in as_json(given or {}).items()
        if name not in own or as_text(value) != own[name]
    }
