"""A label set: what to ask about each text, and which answers are allowed."""

import hashlib
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from harness_plugin.core.questions import Question


class Label(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", str_strip_whitespace=True)

    name: str = Field(min_length=1)
    answer: str | None = Field(default=None, min_length=1)
    """The word that the model says for this label, where it is not the name."""
    description: str | None = None
    synonyms: tuple[str, ...] = ()
    always_review: bool = False

    @property
    def word(self) -> str:
        """What the model says for this label."""
        return self.answer or self.name

    spoken = word  # its name in release 0.1


class LabelSet(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    format: int = 1
    name: str = Field(min_length=1)
    """The task's name in predictions and in the queue."""
    labels: tuple[Label, ...] = Field(min_length=2)
    instruction: str = "Which label fits the text best?"
    template: str = "{instruction}\n{labels}\n\nText: {text}\nAnswer:"
    """The prompt. Its last line is the answer cue."""
    multi_label: bool = False
    guidelines: str | None = None
    route_by: str = "softmax"

    @field_validator("labels", mode="before")
    @classmethod
    def _allow_bare_names(cls, labels: Any) -> Any:
        if not isinstance(labels, list | tuple):
            return labels
        return [{"name": label} if isinstance(label, str) else label for label in labels]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.template.count("{text}") != 1 or "\n" not in self.template.split("{text}")[1]:
            raise ValueError("the template needs {text} once, and the answer cue on a later line")
        for words in (self.names, [label.word for label in self.labels]):
            if repeated := [word for word in words if words.count(word) > 1]:
                raise ValueError(f"two labels are called {repeated[0]!r}; rename one")
        return self

    @property
    def names(self) -> list[str]:
        return [label.name for label in self.labels]

    def question(self, text: str) -> Question:
        """The zero-shot question about `text`."""
        before, rest = (self._fill(part) for part in self.template.split("{text}"))
        after, _, cue = rest.rpartition("\n")
        words = tuple(label.word for label in self.labels)
        return Question(
            before=before,
            text=text,
            after=after,
            cue=f"\n{cue}",
            labels=words,
            continuations=tuple(f" {word}" for word in words),
            plain_text=True,
        )

    def fingerprint(self, *, chat: bool = False) -> str:
        """`Source.prompt` for the zero-shot question, as it is or in the model's chat template."""
        blank = self.question("{text}")
        return fingerprint(blank.prompt, *blank.continuations, *(["in a chat"] if chat else []))

    def prediction_fields(self) -> dict[str, Any]:
        """The fields of a `Prediction` that the label set decides."""
        return {
            "task": self.name,
            "labels": self.names,
            "multi_label": self.multi_label,
            "guidelines": self.guidelines,
            "route_by": self.route_by,
            "descriptions": {x.name: x.description for x in self.labels if x.description} or None,
            "synonyms": {x.name: list(x.synonyms) for x in self.labels if x.synonyms} or None,
            "always_review": [x.name for x in self.labels if x.always_review] or None,
        }

    def _fill(self, part: str) -> str:
        if any(label.description or label.synonyms for label in self.labels):
            listed = "Options:\n" + "\n".join(_describe(label) for label in self.labels)
        else:
            listed = "Options: " + ", ".join(label.word for label in self.labels)
        return part.replace("{labels}", listed).replace("{instruction}", self.instruction)


def _describe(label: Label) -> str:
    synonyms = f" ({', '.join(label.synonyms)})" if label.synonyms else ""
    return f"- {label.word}{synonyms}" + (f": {label.description}" if label.description else "")


def fingerprint(*parts: str) -> str:
    """A short digest that changes when any part does."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]
