"""A label set: what to ask about each text, and which answers are allowed."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from harness_plugin.core.disguises import plain
from harness_plugin.core.questions import Question

_PLACE = re.compile(r"\{(?:text|fields\.([^{}\n]+))\}")
"""Where a template takes something from the document. Other braces are not touched."""

_CHOICE = "{instruction}\n{labels}\n\nText: {text}\nAnswer:"
_YES_OR_NO = "Comment: {text}\n{instruction}\nOPTIONS:\n- Yes\n- No\nAnswer:"
"""The text comes first, so that a decoder-only model reads it once for all the questions."""

Share = Annotated[float, Field(gt=0, lt=1)]


class Label(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", str_strip_whitespace=True)

    name: str = Field(min_length=1)
    answer: str | None = Field(default=None, min_length=1)
    """The word that the model says for this label, where it is not the name."""
    description: str | None = None
    synonyms: tuple[str, ...] = ()
    always_review: bool = False
    question: str | None = Field(default=None, min_length=1)
    """Answered yes or no. With it, each label has a score of its own."""
    categories: tuple[str, ...] | None = None
    """Its names in the moderation protocols of other services. None leaves them to its own name."""

    @property
    def word(self) -> str:
        """What the model says for this label."""
        return self.answer or self.name

    @property
    def own_question(self) -> str:
        """What is asked about it where labels have questions."""
        if self.question:
            return self.question
        if self.description:
            return f"Is this true of the comment: {self.description.rstrip('.')}?"
        return f"Is this comment {self.word.replace('_', ' ')}?"


class LabelSet(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    format: int = 1
    name: str = Field(min_length=1)
    """The task's name in predictions and in the queue."""
    labels: tuple[Label, ...] = Field(min_length=2)
    instruction: str = "Which label fits the text best?"
    template: str = _CHOICE
    """The prompt. Its last line is the answer cue."""
    harmless: str | None = None
    """The label that needs no action."""
    languages: tuple[Annotated[str, Field(pattern="^[a-z]{2,3}$")], ...] = ()
    """Those that the model is trusted with from the start. Empty stands for English."""
    multi_label: bool = False
    guidelines: str | None = None
    route_by: str = "softmax"
    show_columns: tuple[str, ...] = ()
    """The fields that moderators see, until a lead chooses others."""
    max_error: Share | None = None
    """The share of accepted answers that may be wrong."""
    max_miss: dict[str, Share] = {}
    """By label, the share of its texts that may be accepted as something else."""

    @field_validator("labels", mode="before")
    @classmethod
    def _allow_bare_names(cls, labels: Any) -> Any:
        if not isinstance(labels, list | tuple):
            return labels
        return [{"name": label} if isinstance(label, str) else label for label in labels]

    @model_validator(mode="after")
    def _check(self) -> Self:
        bare = self.template == "{text}"  # a guard model's chat template holds the instruction
        if self.template.count("{text}") != 1 or not (bare or "\n" in self._parts()[2]):
            raise ValueError(
                "the template needs {text} once, and the answer cue on a line after the text "
                "and any fields"
            )
        named = [*(("max_miss", name) for name in self.max_miss), ("harmless", self.harmless)]
        for key, name in named:
            if name not in (None, *self.names):
                raise ValueError(
                    f"{key} names {name!r}, which is not one of the labels: {', '.join(self.names)}"
                )
        if self.has_questions:
            self._check_questions()
        for words in (self.names, [label.word for label in self.labels]):
            if repeated := [word for word in words if words.count(word) > 1]:
                raise ValueError(f"two labels are called {repeated[0]!r}; rename one")
        return self

    def _check_questions(self) -> None:
        unasked = [label.name for label in self.labels if not label.question]
        if self.harmless is None and len(unasked) == 1:
            vars(self)["harmless"] = unasked[0]
        if self.harmless not in unasked:
            raise ValueError(
                "where labels have questions, one must stand for a no to all of them. Give it no "
                "question, and name it as harmless"
            )
        before, within, rest = self._parts()
        if "{instruction}" in within or "{instruction}" not in before + rest:
            raise ValueError(
                "the template needs {instruction} for each label's question, before or after "
                "the text and any fields"
            )

    def __hash__(self) -> int:
        return hash((self.name, self.labels, self.template))  # `max_miss` cannot be hashed

    @property
    def names(self) -> list[str]:
        return [label.name for label in self.labels]

    @property
    def has_questions(self) -> bool:
        return any(label.question for label in self.labels)

    @property
    def template_fields(self) -> list[str]:
        """The fields that the template gives to the model."""
        return list(dict.fromkeys(filter(None, _PLACE.findall(self.template))))

    def passage(self, text: str, fields: Mapping[str, Any] | None = None) -> str:
        """The part of the prompt that differs between documents: from the first to the last of
        the text and the fields. Without fields in the template, that is the text alone.

        A model is asked about a passage as if it were the text. So fields are read as plain
        characters, are shortened with the text, and are part of every cache's key.
        Disguised letters are plain ones here.
        """
        text = plain(text)
        if "{fields." not in self.template:
            return text
        pieces = _PLACE.split(self._parts()[1])  # the template's words and the places, in turn
        pieces[::2] = map(self._fill, pieces[::2])
        pieces[1::2] = [_written((fields or {}).get(x)) if x else text for x in pieces[1::2]]
        return "".join(pieces)

    def question(self, text: str) -> Question:
        """The zero-shot question about `text`, which is a `passage` if the template has fields."""
        before, _, rest = self._parts()
        before, (after, line_break, cue) = self._fill(before), self._fill(rest).rpartition("\n")
        words = tuple(label.word for label in self.labels)
        whole = Question(
            before=before,
            text=text,
            after=after,
            cue=line_break + cue,
            labels=words,
            continuations=tuple(f" {word}" for word in words),
            plain_text=True,
        )
        parts = (replace(x.question(""), is_part=True) if x else None for x in self._by_label())
        return replace(whole, parts=tuple(parts))

    def fingerprint(self, *, chat: bool = False) -> str:
        """`Source.prompt` for the zero-shot question, as it is or in the model's chat template."""
        if own := self._by_label():
            return fingerprint(*(x.fingerprint(chat=chat) if x else "" for x in own))
        places = {name: f"{{fields.{name}}}" for name in self.template_fields}
        blank = self.question(self.passage("{text}", places))
        return fingerprint(blank.prompt, *blank.continuations, *(["in a chat"] if chat else []))

    def prediction_fields(self) -> dict[str, Any]:
        """The fields of a `Prediction` that the label set decides."""
        optional = {
            "show_columns": list(self.show_columns),
            "max_error": self.max_error,
            "max_miss": dict(self.max_miss),
            "harmless": self.harmless,
            "languages": list(self.languages),
        }
        return {
            "task": self.name,
            "labels": self.names,
            "multi_label": self.multi_label or (self.has_questions and len(self.labels) > 2),
            "guidelines": self.guidelines,
            "route_by": self.route_by,
            "descriptions": {x.name: x.description for x in self.labels if x.description} or None,
            "synonyms": {x.name: list(x.synonyms) for x in self.labels if x.synonyms} or None,
            "always_review": [x.name for x in self.labels if x.always_review] or None,
        } | {name: value for name, value in optional.items() if value}

    def _by_label(self) -> "list[LabelSet | None]":
        """Each label's question as a label set of its own. Empty where labels have none."""
        common = {
            "labels": (Label(name="No"), Label(name="Yes")),
            "template": _YES_OR_NO if self.template == _CHOICE else self.template,
        }
        return [
            None
            if label.name == self.harmless
            else self.model_copy(update=common | {"instruction": label.own_question})
            for label in (self.labels if self.has_questions else ())
        ]

    def _parts(self) -> tuple[str, str, str]:
        """The template before, within and after the passage."""
        places = list(_PLACE.finditer(self.template))
        start, end = places[0].start(), places[-1].end()
        return self.template[:start], self.template[start:end], self.template[end:]

    def _fill(self, part: str) -> str:
        if any(label.description or label.synonyms for label in self.labels):
            listed = "Options:\n" + "\n".join(_describe(label) for label in self.labels)
        else:
            listed = "Options: " + ", ".join(label.word for label in self.labels)
        return part.replace("{labels}", listed).replace("{instruction}", self.instruction)


def _written(value: Any) -> str:
    """A field as the model reads it. A missing one is empty."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    text = re.sub("[\ud800-\udfff]", "\ufffd", text)  # tokenizers refuse half an emoji
    return "" if value is None else plain(text).replace("\r\n", "\n").strip()


def _describe(label: Label) -> str:
    synonyms = f" ({', '.join(label.synonyms)})" if label.synonyms else ""
    return f"- {label.word}{synonyms}" + (f": {label.description}" if label.description else "")


def fingerprint(*parts: str) -> str:
    """A short digest that changes when any part does."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]
