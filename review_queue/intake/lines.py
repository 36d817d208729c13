"""Checking the lines of a predictions file, as far as the queue understands them."""

import codecs
from typing import Any

from pydantic import ValidationError

from review_queue import limits
from review_queue.contract.text import json_object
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
        fields = json_object(data, number)
        _check(fields)
    except _Fault as fault:
        raise BadLine(number, str(fault)) from None
    return fields, data


def model_of(fields: dict[str, Any]) -> str | None:
    source = fields.get("source")
    model = source.get("model") if isinstance(source, dict) else None
    return model if isinstance(model, str) else None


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
