"""Label-set files: their short forms are written out here, and `LabelSet` checks the result."""

import json
import logging
from collections.abc import Collection
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError

from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.label_set import Label, LabelSet
from harness_plugin.core.method_table import METHODS
from harness_plugin.core.settings import suggest
from harness_plugin.files.spelling import fold, quoted, tidy
from harness_plugin.files.text_file import TextFile, first_bytes

FORMAT = 1
MAX_BYTES = 1_000_000

_LISTS = ("synonyms", "categories", "show_columns", "languages")
_EXAMPLE = "A label set needs at least `labels: [first, second]`."
_SHARE = "{key} must be a share between 0 and 1, such as 0.05 for 5%"
_PROBLEMS = {
    "bool_parsing": "{key} must be true or false",
    "bool_type": "{key} must be true or false",
    "dict_type": "{key} takes a share for each label, such as `{key}: {{threat: 0.05}}`",
    "float_parsing": _SHARE,
    "greater_than": _SHARE,
    "less_than": _SHARE,
    "missing": "this label has no name. Add `name:` to it",
    "string_pattern_mismatch": "{key} takes codes of two or three small letters, such as `en, es`",
    "string_type": "{key} must be text. Put it in quotes",
}
"""Our words for pydantic's kinds of error."""

logger = logging.getLogger(__name__)


class _Word(str):
    """A scalar as it was typed, so that `no`, `null` and `007` stay words."""

    line: int
    blank: bool
    """Whether it means "none" where a value is optional."""


class _Loader(yaml.BaseLoader):
    def construct_scalar(self, node: Any) -> _Word:
        word = _Word(tidy(node.value))
        word.line = node.start_mark.line + 1
        word.blank = not word or (not node.style and word in ("~", "null", "Null", "NULL"))
        return word

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        """A tuple of pairs, since a dictionary would hide a key that is given twice."""
        return tuple(self.construct_pairs(node, deep))


class _MistakeError(Exception):
    """Its arguments are the value at fault and the message."""


def read_label_set(path: str | Path) -> LabelSet:
    """Read a label-set file. Without a `name`, the label set is named after the file."""
    path = Path(path)
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        raise SecondlookError(f"{path} is over {MAX_BYTES:,} bytes: too large for a label set.")
    # YAML tells its Unicode encoding as JSON does. Its few words cannot tell an older one.
    file = TextFile.open(path, likely=(json.detect_encoding(first_bytes(path)), "windows-1252"))
    if file.note:
        logger.warning("%s: %s Save it as UTF-8.", path, file.note)
    try:
        # YAML takes a no-break space, as pasted from a web page, for a letter.
        pairs = yaml.load("".join(file.lines()).replace("\xa0", " "), _Loader)
    except yaml.MarkedYAMLError as error:
        raise SecondlookError(
            f"{path}, line {error.problem_mark and error.problem_mark.line + 1}: not valid YAML "
            f"({error.problem}). Indent with spaces, not tabs, and put quotes around text that "
            "has a colon or starts with a sign."
        ) from None
    except (yaml.YAMLError, RecursionError):
        raise SecondlookError(f"{path} is not YAML. {_EXAMPLE}") from None
    if not isinstance(pairs, tuple):
        raise SecondlookError(f"{path} is not a label set. {_EXAMPLE}")
    try:
        # A later format may have keys that this release does not know, so its number comes first.
        fields = _fields(sorted(pairs, key=lambda pair: _folded(pair[0]) != "format"), LabelSet)
    except _MistakeError as mistake:
        raise SecondlookError(f"{path}{_line(mistake.args[0])}: {mistake.args[1]}") from None
    if "labels" not in fields:
        raise SecondlookError(f"{path}: there are no labels. {_EXAMPLE}")
    return checked_label_set({"name": tidy(path.stem)} | fields, str(path))


def checked_label_set(fields: dict[str, Any], origin: str) -> LabelSet:
    """Make a label set, or say what is wrong with it and where it came from."""
    if len(fields.get("labels", ())) < 2:
        raise SecondlookError(f"{origin}: give at least two labels to choose between.")
    try:
        return LabelSet(**fields)
    except ValidationError as error:
        first = error.errors()[0]
        keys = [part for part in first["loc"] if isinstance(part, str)]
        problem = ": ".join([*keys, first["msg"].removeprefix("Value error, ")])
        if first["type"] in _PROBLEMS:
            problem = _PROBLEMS[first["type"]].format(key=keys[-1 if keys[0] == "labels" else 0])
        place = _line(first["input"]) if keys else ""
        raise SecondlookError(f"{origin}{place}: {problem}.") from None


def _fields(pairs: Any, model: type[BaseModel]) -> dict[str, Any]:
    """The pairs under the names of the model's fields, however their keys were spelt."""
    fields: dict[str, Any] = {}
    for key, value in pairs:
        name = _one_of(key, model.model_fields, "key")
        if name in fields:
            raise _MistakeError(key, f"{name} is given twice. Remove one, or add a missing dash.")
        fields[name] = _value(name, value)
    return fields


def _value(key: str, value: Any) -> Any:
    match key, value:
        case "description" | "guidelines", _Word(blank=True):
            return None
        case _, _Word() if key in ("labels", *_LISTS):
            return [] if value.blank else [x.strip() for x in value.split(",") if x.strip()]
        case _, "":
            raise _MistakeError(value, f"{key} is empty. Fill it in, or remove the line.")
        case "labels", tuple():
            return [_named_label(*pair) for pair in value]
        case "labels", list():
            return [_listed_label(entry) for entry in value]
        case _, list() if key in _LISTS:
            return [_value(f"an entry of {key}", entry) for entry in value]
        case "max_miss", tuple() if all(isinstance(label, str) for label, _ in value):
            if len(dict(value)) < len(value):
                raise _MistakeError(value, "max_miss names a label twice. Remove one.")
            return dict(value)
        case "multi_label" | "always_review", _Word() if fold(value) != value.lower():
            return fold(value)
        case "route_by", _:
            return _one_of(value, METHODS, "method")
        case "format", _Word() if value.removesuffix(".0") != str(FORMAT):
            if value.removesuffix(".0").isdecimal() and float(value) > FORMAT:
                problem = f"format {value} is newer than this release reads. Upgrade secondlook."
                raise _MistakeError(value, problem)
            raise _MistakeError(value, f"{quoted(value)} is not a format. Write `format: 1`.")
    return value


def _listed_label(entry: Any) -> dict[str, Any]:
    if not isinstance(entry, tuple):
        return {"name": _value("a label", entry)}
    if len(entry) == 1 and _folded(entry[0][0]) not in map(fold, Label.model_fields):
        return _named_label(*entry[0])
    return _fields(entry, Label)


def _named_label(name: Any, value: Any) -> dict[str, Any]:
    """Read `spam: its description`, or `spam:` with the label's keys below it."""
    pairs = value if isinstance(value, tuple) else [("description", value)]
    return {"name": _value("a label", name)} | _fields(pairs, Label)


def _one_of(word: Any, known: Collection[str], kind: str) -> str:
    if not isinstance(word, str):
        raise _MistakeError(word, f"a {kind} must be text. Put it in quotes.")
    for name in known:
        if fold(name) == fold(word):
            return name
    if kind == "key" and word in Label.model_fields:
        raise _MistakeError(word, f"{word} belongs to one label. Indent it under that label.")
    raise _MistakeError(word, f"unknown {kind} {quoted(word)}. {suggest(word, known)}")


def _folded(key: Any) -> str:
    return fold(key) if isinstance(key, str) else ""


def _line(value: Any) -> str:
    """Where a value begins, to follow the file's name in a message."""
    while value and isinstance(value, list | tuple | dict):
        value = next(iter(value.values() if isinstance(value, dict) else value))
    return f", line {value.line}" if isinstance(value, _Word) else ""
