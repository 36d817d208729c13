"""The predictions file's records. docs/formats.md describes them for users."""

from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    FiniteFloat,
    Strict,
    StrictBool,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_serializer,
    model_validator,
)

from harness_plugin.core.packed_arrays import Half, Single

FORMAT = 1

Probability = Annotated[float, Field(ge=0, le=1)]
Style = Literal["assertion", "probe", "corruption"]

_Share = Annotated[Probability, Strict()]
_Limit = Annotated[float, Field(gt=0, lt=1), Strict()]
_Whole = Annotated[int, Field(ge=-(2**53), le=2**53), Strict()]

_ADDED = frozenset(
    (
        *("probs", "fields", "priority", "table", "show_columns", "max_error", "max_miss"),
        *("calibrator", "promised", "would_accept", "held_out", "sample_rate", "scores"),
        *("harmless", "languages", "given_scores"),
    )
)
"""Release 0.1 let other tools put anything under these names."""
_FOREIGN = "\0foreign"
"""The extra field in which such contents wait to be written back."""


class Record(BaseModel):
    """Fields from other tools, or from a later release, are kept as they are."""

    model_config = ConfigDict(extra="allow")


@cache
def _field_names(kind: type[Record]) -> set[str]:
    return set(kind.model_fields)


class _SmallRecord(Record):
    """Pydantic gives each record its own set of field names, which is 40% of a small one's memory.
    A run holds some twenty of these for each document, so they share one set."""

    def model_post_init(self, context: Any) -> None:
        # Pydantic's own __setattr__ would take longer than all the rest of validation.
        object.__setattr__(self, "__pydantic_fields_set__", _field_names(type(self)))


class Votes(Record):
    """The likeliest next tokens, and how near each is to each label."""

    tokens: list[str]
    """(K,), likeliest first. A label of several tokens counts as one."""
    probs: Single
    """(K,) unrestricted probabilities."""
    cosines: Half
    """(K, labels) between output embeddings."""
    tau: FiniteFloat
    """The threshold that the run was given, or that `tau=auto` chose."""


class Distracted(Record):
    """The answer under one misleading hint."""

    style: Style
    hinted: int
    """Index of the label that the hint named."""
    answer: int
    """Index of the label that the model then chose."""
    confidence: Probability
    """The model's confidence in that answer."""


class Stated(Record):
    """An answer and a confidence that a served model put into words."""

    answer: int
    confidence: Probability


class Evidence(Record):
    """What the model did on one document. Every method is arithmetic on this."""

    loglikelihoods: Single | None = None
    """(labels,) of each whole label. Missing where a server gives no log-probabilities."""
    votes: Votes | None = None
    distracted: list[Distracted] | None = None
    features: Half | None = None
    """(layers, 11) trajectory features."""
    hidden: Half | None = None
    """(width,) hidden state at the readout."""
    stated: Stated | None = None
    samples: list[int] | None = None
    """Label indices of sampled answers."""
    floored: int | None = None
    """How many labels were outside a server's top tokens, and were given the floor."""
    failure: str | None = None
    """Why there is no answer. Such a document always goes to review."""
    shortened: bool | None = None
    """True where the text was cut to fit the context."""
    missing: dict[str, str] | None = None
    """For each method whose evidence could not be gathered, the reason."""
    unreadable: str | None = None
    """Why the model could not read this text, as a sentence. It always goes to review."""
    rest: int | None = None
    """Where labels do not compete, the index of the one that stands for none of the others. A
    label's own log-odds are then its log-likelihood less this one's."""
    questions: "list[Evidence | None] | None" = None
    """For each label that has a question, the evidence of that choice between no and yes."""
    guess: bool | None = None
    """True where the model must learn its labels first. Until then the text goes to review."""
    suspect: Literal["disguised", "imitates the prompt"] | None = None
    """Why the text may be written to mislead a model, as the reason for its review."""
    written_in: list[str] | None = None
    """The languages that the text may be in, the likeliest first. None where it may be English."""


class Source(Record):
    """What made the evidence. A calibrator holds only for the same source."""

    model: str
    prompt: str
    """Fingerprint of everything in the prompt but the document."""
    settings: dict[str, str | int | float] = {}
    """The arguments that change the evidence."""


class Answer(_SmallRecord):
    """One method's answer."""

    label: str
    confidence: Probability
    probs: list[float] | None = None
    """In the order of `labels`."""
    fell_back: bool | None = None
    """True where no token voted for any label, so that `semantic` gave the softmax's answer."""
    scores: dict[str, float] | None = None
    """Each label's own probability, where an answer may have several labels."""
    knows_language: bool | None = None
    """True where verdicts have shown that the method can judge the text's language."""


class Vote(_SmallRecord):
    token: str
    label: str
    share: float
    """This token's part of the whole semantic vote."""


class Flip(_SmallRecord):
    style: Style
    hinted: str
    answer: str
    confidence: float
    flipped: bool


class Alarm(_SmallRecord):
    layer: int
    """Counted from 1."""
    feature: str
    contribution: float
    """What it added to the probe's log-odds of an error."""


class Explanation(_SmallRecord):
    """Why a prediction is doubtful, in terms that the review page shows as they are."""

    silent_vote: list[Vote] | None = None
    hints: list[Flip] | None = None
    alarms: list[Alarm] | None = None
    trajectory: list[float] | None = None
    """Per layer, the cosine between the MLP writes so far and their final sum."""


class Table(Record):
    """What it takes to rebuild the user's row from a line."""

    columns: list[str]
    """Every column that was kept, in order."""
    text_column: str
    id_column: str | None = None
    text_cell: Any = None
    """The original cell, where it differs from `text`."""
    id_cell: Any = None


class ScoredDocument(Record):
    """A document that the model has read. No method has answered it, and it has no route."""

    task: str
    id: str
    text: str
    labels: list[str]
    gold: list[str] | None = None
    gold_share: Probability | None = None
    """In a two-label task, the share of raters who chose the second label."""

    doc_id: int | None = None
    """The document's row in its lm-eval task, as in the files of --log_samples."""
    group: str | None = None
    """The lm-eval group whose subtasks are fitted together."""
    multi_label: bool | None = None
    """Whether several labels may be right at once."""
    guidelines: str | None = None
    descriptions: dict[str, str] | None = None
    synonyms: dict[str, list[str]] | None = None
    always_review: list[str] | None = None
    """Labels that go to a person whatever the confidence."""
    route_by: str | None = None
    """The method that the task names for routing until `fused` is fitted."""

    source: Source | None = None
    evidence: Evidence | None = None
    """None in a line from another classifier."""

    probs: list[_Share] | None = None
    """Another classifier's probability for each of `labels`."""
    fields: dict[str, Any] | None = None
    """The document's other columns."""
    priority: _Whole | Annotated[FiniteFloat, Strict()] | None = None
    """Higher is served first."""
    table: Table | None = None
    show_columns: list[str] | None = None
    """The fields that moderators see, until a lead chooses."""
    max_error: _Limit | None = None
    max_miss: dict[str, _Limit] | None = None
    """With `max_error`, the limits that the label set asks for."""
    harmless: str | None = None
    """The label that needs no action."""
    languages: list[str] | None = None
    """Those that the model is trusted with from the start. English, unless it says otherwise."""
    given_scores: dict[str, _Share] | None = None
    """Another classifier's own `scores`, once a method's may have taken their place."""

    @field_validator("probs")
    @classmethod
    def _one_for_each_label(cls, probs: list[float] | None, info: ValidationInfo) -> Any:
        if probs is not None and (len(probs) != len(info.data.get("labels", ())) or not any(probs)):
            raise ValueError("it must have a probability for each label")
        return probs

    @field_validator("harmless")
    @classmethod
    def _among_the_labels(cls, harmless: str | None, info: ValidationInfo) -> str | None:
        if harmless is not None and harmless not in info.data.get("labels", ()):
            raise ValueError("it must be one of the labels")
        return harmless

    @model_validator(mode="wrap")
    @classmethod
    def _set_foreign_contents_aside(cls, data: Any, validate: Callable[[Any], Self]) -> Self:
        try:
            return validate(data)
        except ValidationError as error:
            names = _ADDED & {fault["loc"][0] for fault in error.errors() if fault["loc"]}
            if not names:
                raise
        kept = {name: value for name, value in data.items() if name not in names}
        foreign = data.get(_FOREIGN, {}) | {name: data[name] for name in sorted(names)}
        return validate(kept | {_FOREIGN: foreign})


# The queue recognises a repeated line by its bytes, so this order must stay. New keys come last.
_LINE_ORDER = (
    *("format", "task", "id", "text", "labels", "label", "confidence", "method"),
    *("gold", "gold_share", "route", "reason", "audit", "review_probability"),
    *("doc_id", "group", "multi_label", "guidelines", "descriptions", "synonyms"),
    *("always_review", "route_by", "methods", "explanation", "source", "evidence"),
)


class Prediction(ScoredDocument):
    """One line of a predictions file: a scored document with its answer and its route."""

    format: int = FORMAT
    label: str
    """The answer that routing uses. Empty, with confidence 0, where the model gave none."""
    confidence: Probability
    method: str | None = None
    """The method that gave `label` and `confidence`."""
    scores: dict[str, _Share] | None = None
    """Each label's own probability, where labels do not compete. The harmless one has none."""
    methods: dict[str, Answer] = {}
    explanation: Explanation | None = None

    route: Literal["accept", "review"] | None = None
    reason: str | None = None
    audit: bool | None = None
    """Whether the document is in the audit sample. An audited document's route is "review"."""
    review_probability: Probability | None = None
    """1 where routing wants a person; else the audit rate."""
    calibrator: Annotated[str, Field(pattern="^[0-9a-f]{12}$")] | None = None
    """The digest of the calibrator that routed it."""
    promised: StrictBool | None = None
    """Whether it was routed under a guarantee."""
    would_accept: StrictBool | None = None
    """Whether routing alone accepts it, before any sampling."""
    held_out: StrictBool | None = None
    """Whether its verdict could not have taught that calibrator."""
    sample_rate: _Share | None = None
    """Its probability, over all rounds, of being in the uniform sample."""

    @model_serializer(mode="wrap")
    def _in_line_order(self, serialize: Callable[[Self], dict[str, Any]]) -> Any:
        fields = serialize(self)
        for name, contents in fields.pop(_FOREIGN, {}).items():
            if fields.get(name) is None:
                fields[name] = contents
        return {name: fields[name] for name in _LINE_ORDER if name in fields} | fields
