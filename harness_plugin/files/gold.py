"""Gold labels, as people type them into a cell."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.label_set import LabelSet
from harness_plugin.core.settings import suggest
from harness_plugin.files.spelling import as_text, fold, quoted, tidy

_FLAGS = dict.fromkeys(("1", "true", "yes", "y", "x"), True)
_FLAGS |= dict.fromkeys(("0", "false", "no", "n", ""), False)
_MOST_NEW_LABELS = 1000
_WRAPPERS = ("choices", "value")
"""The keys under which Label Studio and Argilla put an annotator's labels."""


class UnknownLabelError(ValueError):
    """A gold value that names no label, or more than one."""


class GoldReader:
    """Finds the labels that a cell names: by `renamed` first, then by name, answer or synonym.
    Without a label set, every word is a label, in the spelling in which it first appears."""

    def __init__(
        self, label_set: LabelSet | None, renamed: Mapping[str, str] | None = None
    ) -> None:
        labels = label_set.labels if label_set else ()
        self._names, self._open = [label.name for label in labels], label_set is None
        self._renamed: dict[str, str] = {}
        self._spellings: dict[str, set[str]] = {}
        for words in (
            [(word, label.name) for label in labels for word in label.synonyms],
            [(label.word, label.name) for label in labels],
            [(label.name, label.name) for label in labels],
        ):
            self._spellings |= {
                _key(word): {name for other, name in words if _key(other) == _key(word)}
                for word, _ in words
            }
        try:
            self._renamed = {_key(old): self._label(new) for old, new in (renamed or {}).items()}
        except UnknownLabelError as error:
            raise SecondlookError(f"--gold-map: {error}") from None

    def read(self, cell: Any) -> list[str] | None:
        """The labels in the label set's order, or None for an empty cell."""
        values = cell if isinstance(cell, list | tuple) else self._split(tidy(as_text(cell)))
        words = (tidy(as_text(value)) for value in _unwrapped(values))
        found = {self._label(word) for word in words if word}
        return [name for name in self._names if name in found] or None

    def read_flags(self, columns: Sequence[str], cells: Sequence[Any]) -> list[str] | None:
        """The labels of a row that has a column for each. A row of noes has the label that has
        no column, if there is just one such."""
        words = [_key(as_text(cell)) for cell in cells]
        found, unmarked = set(), set() if self._open else set(self._names)
        for column, word in zip(columns, words, strict=True):
            if word not in _FLAGS:
                raise UnknownLabelError(f"{quoted(word)} under {quoted(column)} is not 0 or 1.")
            unmarked.discard(label := self._label(column))
            if _FLAGS[word]:
                found.add(label)
        if not found and any(words) and len(unmarked) == 1:
            found = unmarked
        return [name for name in self._names if name in found] or None

    def holds_labels(self, cells: Sequence[Any]) -> bool:
        """Whether a column's cells could be gold labels."""
        try:
            return not self._open and any([self.read(cell) for cell in cells])  # noqa: C419 - each cell must be read
        except UnknownLabelError:
            return False

    def holds_flags(self, column: str, cells: Sequence[Any]) -> bool:
        """Whether a column is named after a label, and says yes or no."""
        return self._is_label(column) and all(_key(as_text(cell)) in _FLAGS for cell in cells)

    def _is_label(self, word: str) -> bool:
        return _key(word) in self._spellings or _key(word) in self._renamed

    def _split(self, cell: str) -> list[Any]:
        if self._is_label(cell):
            return [cell]
        if cell.startswith(("{", "[{")):
            with suppress(ValueError, RecursionError):
                return [json.loads(cell)]
        if cell.startswith("[") and cell.endswith("]"):  # a list, as pandas and numpy print it
            return [a or b for a, b in re.findall(r"'([^']*)'|\"([^\"]*)\"", cell)] or [
                *re.split(r"[,\s]", cell[1:-1])
            ]
        # doccano puts # between labels, but a label may also have one in its name.
        parts = re.split(r"[,;|\n]", cell)
        return [x for part in parts for x in ([part] if self._is_label(part) else part.split("#"))]

    def _label(self, word: str) -> str:
        if _key(word) in self._renamed:
            return self._renamed[_key(word)]
        if word in self._names:
            return word
        if self._open and _key(word) not in self._spellings:
            if len(self._names) == _MOST_NEW_LABELS:
                raise UnknownLabelError(
                    f"this column has over {_MOST_NEW_LABELS} different labels."
                )
            self._names.append(word)
            self._spellings[_key(word)] = {word}
        match sorted(self._spellings.get(_key(word), ())):
            case [name]:
                return name
            case []:
                raise UnknownLabelError(
                    f"{quoted(word)} is not a label. {suggest(word[:100], self._names)}"
                )
            case names:
                raise UnknownLabelError(f"{quoted(word)} could be {' or '.join(map(repr, names))}.")


def _unwrapped(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple):
        for inner in value:
            yield from _unwrapped(inner)
    elif isinstance(value, dict) and (key := next((x for x in _WRAPPERS if x in value), None)):
        yield from _unwrapped(value[key])
    else:
        yield value


@lru_cache(maxsize=1024)  # a column repeats a few words
def _key(word: str) -> str:
    # A column of whole numbers with a gap in it comes out of pandas as 1.0.
    return re.sub(r"(?<=\d)\.0+$", "", fold(word))
