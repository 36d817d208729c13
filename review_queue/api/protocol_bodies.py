"""Reading and checking the requests of OpenAI's and Perspective's protocols."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic.alias_generators import to_camel

from review_queue import limits
from review_queue.api.errors import Refusal
from review_queue.contract.text import json_object
from review_queue.errors import BadLine, quoted
from review_queue.intake.line_models import DictOf, ListOf, Share, first_fault
from review_queue.live.bodies import stored_length

MOST_INPUTS = 1_000
COMMENT_BYTES = 20_480
"""Perspective's own limit."""

_Name = Annotated[str, Field(max_length=1_000)]


def read_moderation(body: bytes) -> tuple[str | None, list[str]]:
    """The model that is named, and one text for each result."""
    given = _object(body)
    model, inputs = given.get("model"), given.get("input")
    if not isinstance(model, str | None):
        raise Refusal('"model" must be a string.')
    texts = [inputs] if isinstance(inputs, str) else inputs
    if not isinstance(texts, list) or not 1 <= len(texts) <= MOST_INPUTS:
        raise Refusal(f'"input" must be a string, or a list of 1 to {MOST_INPUTS:,} entries.')
    if not all(isinstance(text, str) for text in texts):
        texts = ["\n".join(map(_text_of_part, texts))]  # the parts of one message
    if (length := max(map(stored_length, texts))) > limits.TEXT_CHARACTERS:
        raise Refusal(
            f"A text has {length:,} characters, and the limit is {limits.TEXT_CHARACTERS:,}.",
            "string_above_max_length",
        )
    return model, texts


def _text_of_part(part: Any) -> str:
    match part:
        case {"type": "text", "text": str(text)}:
            return text
        case {"type": "image_url"}:
            raise Refusal("Only text can be judged, and this has an image.", "unsupported_input")
    raise Refusal('"input" must list only strings, or only parts {"type": "text", "text": "…"}.')


def _object(body: bytes) -> dict[str, Any]:
    try:
        return json_object(body, 1, allow_nan=False)
    except BadLine as error:
        raise Refusal(f"The request cannot be read: {error.fault}") from None


class _Message(BaseModel):
    """As Google reads JSON: a key may be in either spelling, null is as good as no key, and an
    unknown key is refused. So a misspelt `doNotStore` stores nothing."""

    model_config = ConfigDict(
        strict=True, extra="forbid", alias_generator=to_camel, validate_by_name=True
    )

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {key: value for key, value in given.items() if value is not None}


class _Comment(_Message):
    text: str = ""
    type: str = "PLAIN_TEXT"


class _AboutAComment(_Message):
    comment: _Comment = _Comment()
    context: dict[str, Any] = {}
    languages: ListOf[_Name] = []
    client_token: _Name | None = None
    community_id: _Name | None = None
    session_id: _Name | None = None

    @classmethod
    def read(cls, body: bytes) -> Self:
        try:
            given = cls.model_validate(_object(body))
        except ValidationError as error:
            raise Refusal(_fault(error)) from None
        given.check()
        return given

    def check(self) -> None:
        text = self.comment.text
        if not text.strip():
            raise Refusal("The comment is empty.", "COMMENT_EMPTY")
        if len(text.encode("utf-8", "surrogatepass")) > COMMENT_BYTES:
            raise Refusal(f"The comment is over {COMMENT_BYTES:,} bytes.", "COMMENT_TOO_LONG")
        if self.comment.type not in ("PLAIN_TEXT", "TEXT_TYPE_UNSPECIFIED"):
            raise Refusal("Send the comment as PLAIN_TEXT.", "UNSUPPORTED_COMMENT_FORMAT")

    @property
    def echo(self) -> dict[str, Any]:
        return self.model_dump(include={"client_token"}, by_alias=True, exclude_none=True)

    @property
    def item_fields(self) -> dict[str, Any] | None:
        """By these a team finds its own comment from an item."""
        names = {"client_token", "community_id", "session_id"}
        return self.model_dump(include=names, by_alias=True, exclude_none=True) or None


class _Attribute(_Message):
    score_type: str = "PROBABILITY"
    score_threshold: Share | None = None


class Analysis(_AboutAComment):
    requested_attributes: DictOf[_Attribute] = {}
    do_not_store: bool = False
    span_annotations: bool = False
    drop_unsupported_attributes: bool = False

    def check(self) -> None:
        super().check()
        if not self.requested_attributes:
            raise Refusal(
                'Name an attribute in "requestedAttributes", such as TOXICITY.',
                "NO_REQUESTED_ATTRIBUTES",
            )
        for attribute in self.requested_attributes.values():
            if attribute.score_type not in ("PROBABILITY", "SCORE_TYPE_UNSPECIFIED"):
                raise Refusal("The only score type is PROBABILITY.", "UNSUPPORTED_SCORE_TYPE")


class _Score(_Message):
    value: Share = 0.0
    """Google's own clients leave a zero out."""
    type: str = "PROBABILITY"


class _AttributeScores(_Message):
    summary_score: _Score
    span_scores: list[Any] = []


class Suggestion(_AboutAComment):
    attribute_scores: DictOf[_AttributeScores] = {}

    def check(self) -> None:
        super().check()
        if not self.attribute_scores:
            raise Refusal('Give a score in "attributeScores".', "NO_REQUESTED_ATTRIBUTES")


def _fault(error: ValidationError) -> str:
    first = error.errors(include_url=False)[0]
    if first["type"] == "extra_forbidden":
        return f"The request has the unknown key {quoted(first['loc'][-1])}."
    return first_fault(error) if first["loc"] else "A key of the request is not Unicode text."
