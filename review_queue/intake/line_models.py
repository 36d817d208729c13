"""The fields of a predictions line that the queue reads. Any other is kept unread."""

from typing import Annotated, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, GetPydanticSchema, ValidationError
from pydantic_core import core_schema

from review_queue.errors import quoted


def must_be(wanted: str) -> GetPydanticSchema:
    """Give `wanted` as the message, whichever of a value's checks fails."""
    return GetPydanticSchema(
        lambda kind, schema_of: core_schema.custom_error_schema(
            schema_of(kind), "must_be", custom_error_message=wanted
        )
    )


Share = Annotated[float, Field(ge=0, le=1), must_be("a number from 0 to 1")]
LARGEST_NUMBER = 1e300
"""This refuses NaN and infinity, and leaves room for a page to add and subtract."""
Number = Annotated[float, Field(ge=-LARGEST_NUMBER, le=LARGEST_NUMBER), must_be("a number")]
Route = Annotated[Literal["accept", "review"], must_be('"accept" or "review"')]

# These stop at the first bad entry, so that a million are refused as quickly as one.
T = TypeVar("T")
ListOf = Annotated[list[T], Field(fail_fast=True)]
DictOf = Annotated[dict[str, T], Field(fail_fast=True)]


class _Strict(BaseModel):
    model_config = ConfigDict(strict=True)


class MethodAnswer(_Strict):
    label: str
    confidence: Share


class SilentVote(_Strict):
    token: str
    label: str
    share: Number


class Hint(_Strict):
    style: str
    hinted: str
    answer: str
    confidence: Number
    flipped: bool


class Alarm(_Strict):
    layer: int
    feature: str
    contribution: Number


class Explanation(_Strict):
    silent_vote: ListOf[SilentVote] | None = None
    hints: ListOf[Hint] | None = None
    alarms: ListOf[Alarm] | None = None
    trajectory: ListOf[Number] | None = None


class Line(_Strict):
    """`lines` checks the lengths, since pydantic would then refuse a text with half an emoji."""

    task: str
    id: str
    text: str
    labels: ListOf[str]
    label: str
    confidence: Share
    route: Route | None = None
    reason: str | None = None
    audit: bool | None = None
    review_probability: Share | None = None
    multi_label: bool | None = None
    guidelines: str | None = None
    descriptions: DictOf[str] | None = None
    synonyms: DictOf[ListOf[str]] | None = None
    method: str | None = None
    methods: DictOf[MethodAnswer] | None = None
    explanation: Explanation | None = None


_KEYED_BY_THE_USER = ("descriptions", "synonyms", "methods")
_WANTED = {
    "string_type": "a string",
    "bool_type": "true or false",
    "int_type": "a whole number",
    "list_type": "a list",
    "dict_type": "an object",
    "model_type": "an object",
}


def first_fault(error: ValidationError) -> str:
    """Name the first field that is wrong, in JSON's words where pydantic uses Python's."""
    fault = error.errors(include_url=False)[0]
    field, *steps = fault["loc"]
    path = str(field)
    for depth, step in enumerate(steps):
        is_index = isinstance(step, int) or (depth == 0 and field in _KEYED_BY_THE_USER)
        path += f"[{quoted(step)}]" if is_index else f".{step}"
    if fault["type"] == "missing":
        return f'"{path}" is missing.'
    found = "null" if fault["input"] is None else quoted(fault["input"])
    return f'"{path}" is {found}. It must be {_WANTED.get(fault["type"], fault["msg"])}.'
