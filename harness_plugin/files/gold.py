"""Gold labels, as people type them into a cell or as several raters gave them."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.label_set import LabelSet
from harness_plugin.core.settings import suggest
from harness_plugin.files.spelling import as_text, fold, quoted, tidy

_FLAGS = dict.fromkeys(("1", "true", "yes", "y", "x"), True)
_FLAGS |= dict.fromkeys(("0", "false", "no", "n", ""), False)
_MOST_NEW_LABELS = 1000
_WRAPPERS = ("choices", "value")
"""The keys under which Label Studio and Argilla put an annotator's labels."""
RATER_NAMES = (
    *(noun + end for end in ("id", "") for noun in ("annotator", "rater", "labeler", "labeller")),
    *("coderid", "coder", "workerid"),
)
"""Folded, the likeliest first. "Reviewer" and "user" are not among them: those write texts too."""
_SHARE = re.compile(r"0?[.,]\d+")


class Gold(NamedTuple):
    labels: list[str] | None = None
    share: float | None = None
    """Of two labels, the share of the raters who chose the second."""
    undecided: bool = False
    """Whether there were raters, and no label had more than half of them."""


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

    def read_cell(self, cell: Any) -> Gold:
        """`read`, also for a list of raters' answers, or a share of raters between two labels that
        are called 0 and 1."""
        if is_ballot_list(cell):
            cast = (ballot for ballot in cell if not ballot.get("was_cancelled"))
            return self.vote([self.read(_answer_of(ballot)) for ballot in cast])
        if self._renamed.keys() == {"0", "1"} and (share := as_share(cell)) is not None:
            no, yes = self._renamed["0"], self._renamed["1"]
            return Gold([yes if share >= 0.5 else no], self._second({yes: share, no: 1 - share}))
        return Gold(self.read(cell))

    def read_flags(self, columns: Sequence[str], cells: Sequence[Any]) -> Gold:
        """A row that has a column for each label, with a yes, a no or the share of raters who said
        yes. A row of noes has the label that has no column, if there is just one such."""
        found, unmarked = set(), set() if self._open else set(self._names)
        for column, cell in zip(columns, cells, strict=True):
            if (share := _FLAGS.get(word := _key(as_text(cell)), as_share(cell))) is None:
                raise UnknownLabelError(f"{quoted(word)} under {quoted(column)} is not 0 or 1.")
            unmarked.discard(label := self._label(column))
            if share >= 0.5:
                found.add(label)
        if not found and any(_key(as_text(cell)) for cell in cells) and len(unmarked) == 1:
            found = unmarked
        return Gold([name for name in self._names if name in found] or None)

    def vote(self, ballots: Sequence[Sequence[str] | None]) -> Gold:
        """The labels that more than half of the raters gave. One who gave none does not count."""
        if not (cast := [set(ballot) for ballot in ballots if ballot]):
            return Gold()
        counts = Counter(label for ballot in cast for label in ballot)
        shares = {name: counts[name] / len(cast) for name in self._names}
        labels = [name for name, share in shares.items() if share > 0.5]
        return Gold(labels or None, self._second(shares) if len(cast) > 1 else None, not labels)

    def _second(self, shares: Mapping[str, float]) -> float | None:
        return shares.get(self._names[1]) if len(self._names) == 2 and not self._open else None

    def holds_labels(self, cells: Sequence[Any]) -> bool:
        """Whether a column's cells could be gold labels."""
        try:
            return not self._open and any([x.labels for x in map(self.read_cell, cells)])  # noqa: C419 - each cell must be read
        except UnknownLabelError:
            return False

    def holds_flags(self, column: str, cells: Sequence[Any]) -> bool:
        """Whether a column is named after a label, and says yes or no."""
        return self._is_label(column) and all(map(_is_flag_or_share, cells))

    def share_of(self, column: str, cells: Sequence[Any]) -> tuple[str, str] | None:
        """The other label and the one of which a column such as "toxicity" could be the share."""
        named = [name for name in self._names if _key(column).startswith(_key(name))]
        if len(self._names) == 2 and len(named) == 1 and all(map(_is_flag_or_share, cells)):
            return next(name for name in self._names if name not in named), named[0]
        return None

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
            case [] if as_share(word) is not None:
                raise UnknownLabelError(
                    f"{quoted(word)} is not a label. If it is a share of raters, name the labels "
                    "at its two ends, as in --gold-map 0=fine,1=toxic."
                )
            case []:
                raise UnknownLabelError(
                    f"{quoted(word)} is not a label. {suggest(word[:100], self._names)}"
                )
            case names:
                raise UnknownLabelError(f"{quoted(word)} could be {' or '.join(map(repr, names))}.")


def is_ballot_list(cell: Any) -> bool:
    """Whether a cell has an entry for each rater, as Label Studio, Argilla and corpora write it."""
    marks = {"result", "userid", *RATER_NAMES}
    return (
        isinstance(cell, list)
        and bool(cell)
        and all(isinstance(x, dict) and marks.intersection(map(_key, x)) for x in cell)
    )


def as_share(cell: Any) -> float | None:
    word = as_text(cell).strip()
    if _SHARE.fullmatch(word):
        return float(word.replace(",", "."))
    return float(_key(word)) if _key(word) in ("0", "1") else None


def _is_flag_or_share(cell: Any) -> bool:
    return _key(as_text(cell)) in _FLAGS or as_share(cell) is not None


def _answer_of(ballot: dict[str, Any]) -> list[Any]:
    if isinstance(results := ballot.get("result"), list):
        values = (x.get("value") for x in results if isinstance(x, dict))
        return [x for x in values if isinstance(x, dict) and "choices" in x]  # and not a remark
    return [next((ballot[key] for key in ("label", "labels", *_WRAPPERS) if key in ballot), ballot)]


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
