"""What is put to a language model, and what comes back."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache

from harness_plugin.core.records import Evidence

_MOST_WORDS = 3
# Thai to Khmer, Japanese and Chinese put no space between words: take two characters for one.
_UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]{{1,2}}|[^\s{_UNSPACED}]+")


@dataclass(frozen=True, slots=True)
class Question:
    """One prompt, cut where it may be changed, and the answers to score after it."""

    before: str
    """Any few-shot examples, and the instruction."""
    text: str
    """The document."""
    after: str
    """The rest of the question. A hint goes between this and `cue`."""
    cue: str
    """What asks for the answer: "\\nAnswer:", and the end of the user's turn in a chat."""
    labels: tuple[str, ...]
    """The answers' names, as people and hints call them."""
    continuations: tuple[str, ...]
    """For each label, the string whose likelihood is taken, with its leading space."""
    plain_text: bool = False
    """Whether `text` is known to be only the user's words. Special tokens in it are then read as
    ordinary characters, and it is what gets shortened when the prompt does not fit."""
    examples: int = 0
    """How many leading characters of `before` are few-shot examples, which may be cut."""
    parts: "tuple[Question | None, ...]" = ()
    """Where labels have questions of their own, these are asked in its place, each about `text`.
    The harmless label has None."""
    is_part: bool = False
    """Whether the questions beside it may be about the same text."""

    @property
    def prompt(self) -> str:
        return self.before + self.text + self.after + self.cue

    def around(self, text: str, before: str, after: str) -> "Question":
        """A copy with these parts. It is made for every hint, and `replace` takes far longer."""
        rest = self.cue, self.labels, self.continuations, self.plain_text, self.examples
        return Question(before, text, after, *rest, self.parts, self.is_part)

    def asked(self) -> "list[Question]":
        """What the model is given for it."""
        return [x.around(self.text, x.before, x.after) for x in self.parts if x] or [self]

    def changed(self, change: "Callable[[Question], Question]") -> "Question":
        """With `change` made to it and to each of its parts."""
        return replace(change(self), parts=tuple(x and change(x) for x in self.parts))

    @property
    def has_short_labels(self) -> bool:
        """False where a choice is a phrase or a sentence, which no one token is a synonym of."""
        return _are_short(self.continuations)


@lru_cache(maxsize=64)
def _are_short(continuations: tuple[str, ...]) -> bool:
    return all(len(_WORD.findall(text)) <= _MOST_WORDS for text in continuations)


@dataclass(frozen=True, slots=True)
class Scored:
    """A question's evidence, and the same answer in the form that lm-eval asks for."""

    evidence: Evidence
    responses: list[tuple[float, bool]]
    """For each label, its log-likelihood and whether greedy decoding would produce it."""
