"""Gold labels, as people type them into a cell."""

import re
from collections.abc import Mapping
from typing import Any

from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.label_set import LabelSet
from harness_plugin.core.settings import suggest
from harness_plugin.files.spelling import as_text, fold, quoted, tidy


class UnknownLabelError(ValueError):
    """A gold value that names no label, or more than one."""


class GoldReader:
    """Finds the labels that a cell names: by `renamed` first, then by name, answer or synonym."""

    def __init__(self, label_set: LabelSet, renamed: Mapping[str, str] | None = None) -> None:
        self._names = label_set.names
        self._renamed: dict[str, str] = {}
        self._spellings: dict[str, set[str]] = {}
        for words in (
            [(word, label.name) for label in label_set.labels for word in label.synonyms],
            [(label.spoken, label.name) for label in label_set.labels],
            [(label.name, label.name) for label in label_set.labels],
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
        found = {self._label(word) for value in values if (word := tidy(as_text(value)))}
        return [name for name in self._names if name in found] or None

    def _split(self, cell: str) -> list[str]:
        if _key(cell) in self._spellings or _key(cell) in self._renamed:
            return [cell]
        if cell.startswith("[") and cell.endswith("]"):  # a list, as pandas and numpy print it
            return [a or b for a, b in re.findall(r"'([^']*)'|\"([^\"]*)\"", cell)] or [
                *re.split(r"[,\s]", cell[1:-1])
            ]
        return re.split(r"[,;|\n]", cell)

    def _label(self, word: str) -> str:
        if _key(word) in self._renamed:
            return self._renamed[_key(word)]
        if word in self._names:
            return word
        match sorted(self._spellings.get(_key(word), ())):
            case [name]:
                return name
            case []:
                raise UnknownLabelError(
                    f"{quoted(word)} is not a label. {suggest(word[:100], self._names)}"
                )
            case names:
                raise UnknownLabelError(f"{quoted(word)} could be {' or '.join(map(repr, names))}.")


def _key(word: str) -> str:
    # A column of whole numbers with a gap in it comes out of pandas as 1.0.
    return re.sub(r"(?<=\d)\.0+$", "", fold(word))
