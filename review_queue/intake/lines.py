"""Reading and checking the lines of a predictions file, as far as the queue understands them."""

import codecs
import io
import json
from collections.abc import Iterator
from functools import partial
from typing import Any, BinaryIO

from review_queue import limits
from review_queue.errors import BadLine, quoted

FORMAT = 1

_SHARE = "a number from 0 to 1"
_NUMBER = "a number"
_KINDS: dict[object, str] = {str: "a string", bool: "true or false", int: "a whole number"}

# A list holds the shape of its entries. In a dict, `str` stands for any key, and a key that
# ends in "?" may be missing or null. Fields that are not named here are kept unread.
_SHAPE: dict[Any, Any] = {
    "task": str,
    "id": str,
    "text": str,
    "labels": [str],
    "label": str,
    "confidence": _SHARE,
    "route?": ("accept", "review"),
    "reason?": str,
    "audit?": bool,
    "review_probability?": _SHARE,
    "multi_label?": bool,
    "guidelines?": str,
    "descriptions?": {str: str},
    "synonyms?": {str: [str]},
    "method?": str,
    "methods?": {str: {"label": str, "confidence": _SHARE}},
    "explanation?": {
        "silent_vote?": [{"token": str, "label": str, "share": _NUMBER}],
        "hints?": [
            {"style": str, "hinted": str, "answer": str, "confidence": _NUMBER, "flipped": bool}
        ],
        "alarms?": [{"layer": int, "feature": str, "contribution": _NUMBER}],
        "trajectory?": [_NUMBER],
    },
}
_LENGTHS = {
    "task": limits.NAME_CHARACTERS,
    "id": limits.ID_CHARACTERS,
    "text": limits.TEXT_CHARACTERS,
    "guidelines": limits.GUIDELINES_CHARACTERS,
}


class _Fault(Exception):
    """What is wrong with a line, before its number is known."""


def read_lines(file: BinaryIO) -> Iterator[str | bytes]:
    """The file's lines, never reading much more of one than the limit allows."""
    stream = file if isinstance(file, io.BufferedReader) else io.BufferedReader(file)  # type: ignore[type-var]
    if stream.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        # What Windows PowerShell writes for `>`.
        decoded = io.TextIOWrapper(stream, encoding="utf-16")
        number = 0
        try:
            for line in iter(partial(decoded.readline, limits.LINE_BYTES + 2), ""):
                number += 1
                yield line
        except UnicodeError:
            raise BadLine(number + 1, "the file is damaged from about here on.") from None
    else:
        yield from iter(partial(stream.readline, limits.LINE_BYTES + 2), b"")


def parse(line: str | bytes, number: int) -> tuple[dict[str, Any], bytes] | None:
    """A line's checked fields and the bytes to store; None for a blank line."""
    try:
        # Inside a JSON string, Python's escape for a lone surrogate is JSON's too.
        data = line.encode("utf-8", "backslashreplace") if isinstance(line, str) else line
        if len(data.removesuffix(b"\n")) > limits.LINE_BYTES:
            raise _Fault(f"it is longer than {limits.LINE_BYTES // limits.MEGABYTE} MB.")
        data = data.removeprefix(codecs.BOM_UTF8).strip()
        if not data:
            return None
        fields = _decode(data)
        _check(fields)
    except _Fault as fault:
        raise BadLine(number, str(fault)) from None
    return fields, data


def model_of(fields: dict[str, Any]) -> str | None:
    source = fields.get("source")
    model = source.get("model") if isinstance(source, dict) else None
    return model if isinstance(model, str) else None


def _decode(data: bytes) -> dict[str, Any]:
    advice = "A predictions file has one JSON object on each line."
    try:
        fields = json.loads(data.decode())
    except UnicodeDecodeError:
        raise _Fault("it is not UTF-8 text. Save the file as UTF-8.") from None
    except json.JSONDecodeError as error:
        cause = f"{error.msg.removesuffix(' at')} at column {error.colno}"
        raise _Fault(f"it is not JSON ({cause}). {advice}") from None
    except (RecursionError, ValueError):
        raise _Fault("it is nested too deeply, or holds a number that is too long.") from None
    if not isinstance(fields, dict):
        raise _Fault(f"it is not a JSON object. {advice}")
    return fields


def _check(fields: dict[str, Any]) -> None:
    version = fields.get("format")
    if type(version) is int and version > FORMAT:
        raise _Fault(f"format {version} is from a newer release. Upgrade secondlook.")
    if version != FORMAT or isinstance(version, bool):
        found = "is missing" if version is None else f"is {quoted(version)}"
        raise _Fault(f'"format" {found}. It must be the number {FORMAT}.')
    _conform(fields, _SHAPE, "")
    for name, limit in _LENGTHS.items():
        if (length := len(fields.get(name) or "")) > limit:
            raise _Fault(f'"{name}" has {length:,} characters, and the limit is {limit:,}.')
    for name in ("task", "id"):
        if not fields[name].strip():
            raise _Fault(f'"{name}" is empty.')
    labels, label = fields["labels"], fields["label"]
    if not 1 <= len(labels) <= limits.LABELS:
        raise _Fault(f'"labels" has {len(labels):,} entries. It needs 1 to {limits.LABELS:,}.')
    if max(map(len, labels)) > limits.LABEL_CHARACTERS:
        raise _Fault(f"a label is longer than {limits.LABEL_CHARACTERS:,} characters.")
    if label and label not in labels:
        raise _Fault(f'"label" is {quoted(label)}, which is not among "labels": {quoted(labels)}.')


def _conform(value: Any, shape: Any, path: str) -> None:
    if isinstance(shape, dict):
        _require(isinstance(value, dict), value, path, "an object")
        for key, inner in shape.items():
            if key is str:
                for name, entry in value.items():
                    _conform(entry, inner, f"{path}[{quoted(name)}]")
                continue
            name = key.removesuffix("?")
            if (entry := value.get(name)) is not None or name == key:
                if type(entry) is inner:
                    continue
                place = f"{path}.{name}" if path else name
                if name not in value:
                    raise _Fault(f'"{place}" is missing.')
                _conform(entry, inner, place)
    elif isinstance(shape, list):
        _require(isinstance(value, list), value, path, "a list")
        for index, entry in enumerate(value):
            if type(entry) is not shape[0]:
                _conform(entry, shape[0], f"{path}[{index}]")
    elif isinstance(shape, tuple):
        _require(value in shape, value, path, " or ".join(map(json.dumps, shape)))
    elif shape in _KINDS:
        _require(type(value) is shape, value, path, _KINDS[shape])
    else:
        low, high = (0, 1) if shape == _SHARE else (-1e300, 1e300)
        _require(type(value) in (int, float) and low <= value <= high, value, path, shape)


def _require(holds: bool, value: Any, path: str, wanted: str) -> None:
    if not holds:
        found = "null" if value is None else quoted(value)
        raise _Fault(f'"{path}" is {found}. It must be {wanted}.')
