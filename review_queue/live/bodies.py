"""Reading and checking the bodies of requests that post texts, predictions, appeals or reports."""

import io
import json
from collections.abc import Callable, Iterator
from typing import Annotated, Any, BinaryIO, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from review_queue import limits
from review_queue.contract.spelling import tidy
from review_queue.contract.text import json_object, read_lines
from review_queue.errors import BadLine, QueueError, quoted
from review_queue.intake.line_models import Number, first_fault, must_be

MOST_TEXTS = 10_000
"""In one request, which is one transaction that decisions on SQLite must wait for."""
FIELDS_BYTES = limits.MEGABYTE
"""With the longest text and its evidence, this still fits a line of a predictions file."""
FIELDS_DEPTH = 20
"""Far deeper than real records are, and far less than what the JSON writers refuse."""
FIELDS_KEYS = 1_000
"""Each becomes a column of an export."""
MOST_LINES = 500_000
"""Counting empty ones. More predictions than this do not fit a request."""

_LENGTHS = {
    "task": limits.NAME_CHARACTERS,
    "id": limits.ID_CHARACTERS,
    "text": limits.TEXT_CHARACTERS,
    "reason": limits.NOTE_CHARACTERS,
    "author": limits.ID_CHARACTERS,
    "reporter": limits.ID_CHARACTERS,
}


class _Fault(Exception):
    """What is wrong with an object, before it is known on which line that is."""


PlatformId = Annotated[str, BeforeValidator(lambda key: str(key) if type(key) is int else key)]
"""Platforms often number their comments and users, so a whole number stands for its digits."""
Person = Annotated[PlatformId, AfterValidator(str.strip)]
Version = Annotated[int, Field(ge=0, le=2**63 - 1), must_be("a whole number, 0 or more")]


class _AboutAnItem(BaseModel):
    model_config = ConfigDict(strict=True)

    task: str
    id: PlatformId


class PostedText(_AboutAnItem):
    text: str
    fields: dict[str, Any] | None = None
    priority: Number | None = None
    author: Person | None = None
    version: Version | None = None


class PostedAppeal(_AboutAnItem):
    reason: str
    version: Version | None = None


class PostedReport(_AboutAnItem):
    reason: str
    reporter: Person | None = None


Body = TypeVar("Body", bound=_AboutAnItem)


def read_texts(body: bytes) -> dict[int, PostedText]:
    """The texts of a request by their line numbers. One bad line refuses them all."""
    texts: dict[int, PostedText] = {}
    for number, line in _objects(body):
        try:
            if len(texts) == MOST_TEXTS:
                raise _Fault(f"a request may hold {MOST_TEXTS:,} texts. Send several requests.")
            texts[number] = _checked(PostedText, json_object(line, number, allow_nan=False))
            _check_fields(texts[number].fields)
        except _Fault as fault:
            raise BadLine(number, str(fault)) from None
    if not texts:
        raise QueueError('The request is empty. Send JSON Lines of "task", "id" and "text".')
    return texts


def read_predictions(body: BinaryIO, check_task: Callable[[str], None]) -> Iterator[str]:
    """The lines of a request, held to the limits of posted texts. Storing checks the rest."""
    for number, line in enumerate(read_lines(body, most=MOST_LINES), 1):
        if line.strip():
            given = json_object(line, number, allow_nan=False)
            if isinstance(task := given.get("task"), str):
                check_task(task)
            try:
                _check_fields(given.pop("fields", None))
                _as_json("the line", given)
            except _Fault as fault:
                raise BadLine(number, str(fault)) from None
        yield line


def stored_length(text: str) -> int:
    """Its length once it is tidied, if that is more: one character can become three."""
    if text.isascii() or len(text) > limits.TEXT_CHARACTERS:
        return len(text)
    return max(len(text), len(tidy(text)))


def read_appeal(body: bytes) -> PostedAppeal:
    return _read_one(PostedAppeal, "appeal", body)


def read_report(body: bytes) -> PostedReport:
    return _read_one(PostedReport, "report", body)


def _read_one(kind: type[Body], noun: str, body: bytes) -> Body:
    try:
        return _checked(kind, json_object(body, 1, allow_nan=False))
    except BadLine as error:
        raise QueueError(f"The {noun} cannot be read: {error.fault}") from None
    except _Fault as fault:
        raise QueueError(f"The {noun} cannot be read: {fault}") from None


def _objects(body: bytes) -> Iterator[tuple[int, str | bytes]]:
    """Each object with the number of its line. An object that is alone may span several lines."""
    if body.partition(b"\n")[0].strip() == b"{":
        if len(body) > limits.LINE_BYTES:
            raise BadLine(1, f"it is longer than {limits.LINE_BYTES // limits.MEGABYTE} MB.")
        yield 1, body
        return
    for number, line in enumerate(read_lines(io.BytesIO(body), most=MOST_LINES), 1):
        if line.strip():
            yield number, line


def _checked(kind: type[Body], given: dict[str, Any]) -> Body:
    if unknown := [name for name in given if name not in kind.model_fields]:
        known = ", ".join(f'"{name}"' for name in kind.model_fields)
        raise _Fault(f"{quoted(unknown[0])} is not one of {known}.")
    try:
        body = kind.model_validate(given)
    except ValidationError as error:
        raise _Fault(first_fault(error)) from None
    # Pydantic's own checks of length would refuse a text with half an emoji.
    for name in (name for name in _LENGTHS if getattr(body, name, None) is not None):
        value, limit = getattr(body, name), _LENGTHS[name]
        if not value.strip():
            raise _Fault(f'"{name}" is empty.')
        if (length := stored_length(value) if name == "text" else len(value)) > limit:
            grown = " once its accents are normalised" if length > len(value) else ""
            raise _Fault(f'"{name}" has {length:,} characters{grown}, and the limit is {limit:,}.')
    return body


def _check_fields(fields: Any) -> None:
    if isinstance(fields, dict) and len(fields) > FIELDS_KEYS:
        raise _Fault(f'"fields" has {len(fields):,} keys, and the limit is {FIELDS_KEYS:,}.')
    if len(_as_json('"fields"', fields)) > FIELDS_BYTES:
        raise _Fault(f'"fields" is larger than {FIELDS_BYTES // limits.MEGABYTE} MB.')


def _as_json(name: str, value: Any) -> str:
    """Refuses what could be stored, but not written out again."""
    level = [value]
    for _ in range(FIELDS_DEPTH):
        level = [x for outer in level for x in _inside(outer) if x and isinstance(x, dict | list)]
    if level:
        raise _Fault(f"{name} is nested more than {FIELDS_DEPTH} levels deep.")
    try:
        return json.dumps(value, allow_nan=False)
    except ValueError:
        raise _Fault(f"{name} holds a number that is too large.") from None


def _inside(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return list(value.values())
    return value if isinstance(value, list) else []
