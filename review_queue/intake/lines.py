"""Reading and checking the lines of a predictions file, as far as the queue understands them."""

import codecs
import io
import json
from collections.abc import Iterator
from typing import Any, BinaryIO

from pydantic import ValidationError

from review_queue import limits
from review_queue.errors import BadLine, quoted
from review_queue.intake.line_models import Line, first_fault

FORMAT = 1

_LENGTHS = {
    "task": limits.NAME_CHARACTERS,
    "id": limits.ID_CHARACTERS,
    "text": limits.TEXT_CHARACTERS,
    "guidelines": limits.GUIDELINES_CHARACTERS,
}


class _Fault(Exception):
    """What is wrong with a line, before its number is known."""


def read_lines(file: BinaryIO) -> Iterator[str]:
    """The file's lines, never reading much more of one than the limit allows."""
    stream = io.BufferedReader(file)  # type: ignore[type-var]
    encoding = json.detect_encoding(stream.peek())  # Windows PowerShell writes UTF-16 for `>`
    # Release 0.1 let a lone carriage return end a line in UTF-16, and not in UTF-8.
    with io.TextIOWrapper(stream, encoding, newline=None if "16" in encoding else "\n") as text:
        number = 1
        try:
            while line := text.readline(limits.LINE_BYTES + 2):
                yield line
                number += 1
        except UnicodeDecodeError as error:
            # Text is decoded a block at a time, so the fault may lie some lines further on.
            number += error.object[: error.start].decode(error.encoding).count("\n")
            cause = f"it is not {error.encoding.upper()} text. Save the file as UTF-8."
            raise BadLine(number, cause) from None


def parse(line: str | bytes, number: int) -> tuple[dict[str, Any], bytes] | None:
    """A line's checked fields and the bytes to store; None for a blank line."""
    try:
        # Inside a JSON string, Python's escape for a lone surrogate is JSON's too.
        data = line.encode("utf-8", "backslashreplace") if isinstance(line, str) else line
        if len(data.removesuffix(b"\n")) > limits.LINE_BYTES:
            raise _Fault(f"it is longer than {limits.LINE_BYTES // limits.MEGABYTE} MB.")
        # Files that were joined have a byte order mark on later lines too.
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
    try:
        Line.model_validate(fields)
    except ValidationError as error:
        raise _Fault(first_fault(error)) from None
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
