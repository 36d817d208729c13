"""Label-set files. docs/your-own-data.md describes the format.

The YAML is read as nodes, not as values. That keeps line numbers for messages, and keeps labels
such as `no`, `null` and `007` as the words that were typed.
"""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.label_set import Label, LabelSet
from harness_plugin.core.method_table import METHODS
from harness_plugin.core.settings import suggest
from harness_plugin.files.spelling import fold, quoted, tidy
from harness_plugin.files.text_file import TextFile

FORMAT = 1
MAX_BYTES = 1_000_000

_SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_EXAMPLE = "A label set needs at least `labels: [first, second]`."


class _MistakeError(Exception):
    def __init__(self, node: Node, message: str) -> None:
        super().__init__(f"line {node.start_mark.line + 1}: {message}")


def read_label_set(path: str | Path) -> LabelSet:
    """Read a label-set file. Without a `name`, the label set is named after the file."""
    path = Path(path)
    file = TextFile.open(path)
    if path.stat().st_size > MAX_BYTES:
        raise SecondlookError(f"{path} is over {MAX_BYTES:,} bytes: too large for a label set.")
    # YAML takes a no-break space, as pasted from a web page, for a letter.
    content = "".join(file.lines()).replace("\xa0", " ")
    try:
        root = yaml.compose(content, Loader=yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise SecondlookError(f"{path}{_syntax_problem(error)}") from None
    if not isinstance(root, MappingNode):
        raise SecondlookError(f"{path} is not a label set. {_EXAMPLE}")
    try:
        fields = _label_set_fields(root)
    except _MistakeError as mistake:
        raise SecondlookError(f"{path}, {mistake}") from None
    return checked_label_set({"name": tidy(path.stem)} | fields, str(path))


def checked_label_set(fields: dict[str, Any], origin: str) -> LabelSet:
    """Make a label set, or say what is wrong with it and where it came from."""
    if len(fields.get("labels", ())) < 2:
        raise SecondlookError(f"{origin}: give at least two labels to choose between.")
    try:
        return LabelSet(**fields)
    except ValidationError as error:
        first = error.errors()[0]
        place = "".join(f"{part}: " for part in first["loc"] if isinstance(part, str))
        problem = first["msg"].removeprefix("Value error, ")
        raise SecondlookError(f"{origin}: {place}{problem}.") from None


def _syntax_problem(error: Exception) -> str:
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        return f" is not YAML. {_EXAMPLE}"
    problem = " ".join(part for part in (error.context, error.problem) if part)
    return (
        f", line {error.problem_mark.line + 1}: not valid YAML ({problem}). Indent with spaces, "
        "not tabs, and put quotes around text that has a colon or starts with a sign."
    )


def _label_set_fields(root: MappingNode) -> dict[str, Any]:
    # A later format may have keys that this release does not know, so its number comes first.
    for key, value in root.value:
        if fold(_text(key, "a key")) == "format":
            _check_format(value)
    entries = _entries(root, LabelSet.model_fields)
    if "labels" not in entries:
        raise _MistakeError(root, f"there are no labels. {_EXAMPLE}")
    fields: dict[str, Any] = {}
    for name, node in entries.items():
        if name == "labels":
            fields[name] = _labels(node)
        elif name == "multi_label":
            fields[name] = _switch(node, name)
        elif name == "route_by":
            fields[name] = _one_of(node, METHODS, "method")
        elif name != "format" and not (name == "guidelines" and _is_blank(node)):
            fields[name] = _text(node, name)
    return fields


def _check_format(node: Node) -> None:
    number = _text(node, "format").removesuffix(".0")
    if number == str(FORMAT):
        return
    if number.isdecimal() and float(number) > FORMAT:
        raise _MistakeError(
            node, f"format {number} is newer than this release reads. Upgrade secondlook."
        )
    raise _MistakeError(node, f"{quoted(number)} is not a format. Write `format: {FORMAT}`.")


def _labels(node: Node) -> list[dict[str, Any]]:
    if isinstance(node, MappingNode):
        return [_named_label(key, value) for key, value in node.value]
    if isinstance(node, SequenceNode):
        return [_listed_label(item) for item in node.value]
    return [{"name": name} for name in _words(node, "labels")]


def _listed_label(node: Node) -> dict[str, Any]:
    if not isinstance(node, MappingNode):
        return {"name": _text(node, "a label")}
    if len(node.value) == 1:
        key, value = node.value[0]
        if fold(_text(key, "a key")) not in map(fold, Label.model_fields):
            return _named_label(key, value)
    fields = _label_fields(node)
    if "name" not in fields:
        raise _MistakeError(node, "this label has no name. Add `name:` to it.")
    return fields


def _named_label(key: Node, value: Node) -> dict[str, Any]:
    """Read `spam: its description`, or `spam:` with the label's keys below it."""
    name = {"name": _text(key, "a label")}
    if isinstance(value, MappingNode):
        return name | _label_fields(value)
    return name if _is_blank(value) else name | {"description": _text(value, "a description")}


def _label_fields(node: MappingNode) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in _entries(node, Label.model_fields).items():
        if name == "synonyms":
            fields[name] = _words(value, name)
        elif name == "always_review":
            fields[name] = _switch(value, name)
        elif not (name == "description" and _is_blank(value)):
            fields[name] = _text(value, name)
    return fields


def _entries(node: MappingNode, known: Collection[str]) -> dict[str, Node]:
    entries: dict[str, Node] = {}
    for key, value in node.value:
        name = _one_of(key, known, "key")
        if name in entries:
            raise _MistakeError(key, f"{name} is given twice. Remove one, or add a missing dash.")
        entries[name] = value
    return entries


def _one_of(node: Node, known: Collection[str], kind: str) -> str:
    word = _text(node, f"a {kind}")
    for name in known:
        if fold(name) == fold(word):
            return name
    if kind == "key" and word in Label.model_fields:
        raise _MistakeError(node, f"{word} belongs to one label. Indent it under that label.")
    raise _MistakeError(node, f"unknown {kind} {quoted(word)}. {suggest(word, known)}")


def _is_blank(node: Node) -> bool:
    return isinstance(node, ScalarNode) and (node.tag.endswith(":null") or not node.value.strip())


def _text(node: Node, what: str) -> str:
    if not isinstance(node, ScalarNode):
        raise _MistakeError(node, f"{what} must be text. Put it in quotes.")
    if not (text := tidy(node.value)):
        raise _MistakeError(node, f"{what} is empty. Fill it in, or remove the line.")
    return text


def _words(node: Node, what: str) -> list[str]:
    if isinstance(node, SequenceNode):
        return [_text(item, f"an entry of {what}") for item in node.value]
    words = [] if _is_blank(node) else _text(node, what).split(",")
    return [word.strip() for word in words if word.strip()]


def _switch(node: Node, what: str) -> bool:
    word = _text(node, what)
    if fold(word) not in _SWITCHES:
        raise _MistakeError(node, f"{what} must be true or false, not {quoted(word)}.")
    return _SWITCHES[fold(word)]
