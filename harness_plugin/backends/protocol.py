"""What every back end offers, and what those add that answer a prompt."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple, Protocol, Self

from harness_plugin.backends.needs import Needs
from harness_plugin.core.label_questions import NO, YES, joined
from harness_plugin.core.label_set import LabelSet, fingerprint
from harness_plugin.core.questions import Question, Scored
from harness_plugin.core.records import Distracted, Evidence, Source
from harness_plugin.core.settings import Settings


@dataclass(frozen=True)
class Task:
    """What is asked about each text. A model without a prompt reads only the labels' names."""

    label_set: LabelSet
    chat: bool = False
    """Whether to ask in the model's chat template."""


class Backend(Protocol):
    """A loaded model. A subclass writes the three abstract methods, and inherits the rest."""

    cache_identity: str = ""
    """Whatever changes the evidence and is not in its `Source`, such as the precision."""
    windows_at_once: int = 1
    """How many of the pipeline's windows of texts one call of `classify` needs to keep busy."""

    @classmethod
    @abstractmethod
    def load(cls, settings: Settings, **arguments: Any) -> Self:
        """`arguments` are the model arguments that are not settings."""

    @abstractmethod
    def source_for(self, task: Task) -> Source:
        """Name what makes the evidence, or refuse a task that this model cannot answer."""

    @abstractmethod
    def classify(self, texts: Sequence[str], task: Task) -> Iterator[tuple[int, Evidence]]:
        """Yield each text's index and evidence once, in whichever order is fastest. The evidence
        lists the labels in the task's order."""

    def require(self, needs: Needs) -> None:
        """From now on gather this evidence, as far as the model can, without loading it again."""

    def reporting(self, count: int, task: Task) -> AbstractContextManager[object]:
        """Around all the calls that classify `count` texts, to report their cost only once."""
        return nullcontext()


class Phases(NamedTuple):
    """`LanguageModel.score` in two parts, so that all first answers can come before any hint."""

    first: Callable[[Sequence[Question]], Iterator[tuple[int, Scored]]]
    hints: Callable[[Sequence[tuple[Question, Scored]]], Iterator[tuple[int, list[Distracted]]]]


class LanguageModel(Backend):
    """A back end that is asked in a prompt, and so can also answer lm-eval's own questions."""

    applies_chat_template = False
    """False for a server, which applies its own to every prompt."""

    @abstractmethod
    def source(self, prompt: str) -> Source:
        """Name this model and its settings, for the prompt with the given fingerprint."""

    @abstractmethod
    def score(self, questions: Sequence[Question]) -> Iterator[tuple[int, Scored]]:
        """Yield each question's index and answer once, in whichever order is fastest."""

    def phases(self, *, keep: bool) -> Phases | None:
        """None if it asks no hints, or asks them only with their question. With `keep`, it may hold
        as much of the first part as its memory allows."""
        return None

    def chat(self, question: Question) -> Question:
        """`question` as the user's turn in the model's chat template."""
        return question

    def chat_identity(self) -> list[str]:
        """What else than the question decides the prompts of `chat`, for their fingerprint."""
        return []

    def run(self, documents: int, example: Question) -> AbstractContextManager[object]:
        """`reporting`, where `example` stands for every document."""
        return nullcontext()

    def ask(self, questions: Sequence[Question]) -> Iterator[tuple[int, Scored]]:
        """`score`, where a question may have parts. Those of one text are scored side by side."""
        if not any(question.parts for question in questions):
            yield from self.score(questions)
            return
        asked = [question.asked() for question in questions]
        places = [(index, part) for index, own in enumerate(asked) for part in range(len(own))]
        waiting: defaultdict[int, dict[int, Scored]] = defaultdict(dict)
        for place, scored in self.score(list(chain.from_iterable(asked))):
            index, part = places[place]
            waiting[index][part] = scored
            if len(waiting[index]) == len(asked[index]):
                found = [x for _, x in sorted(waiting.pop(index).items())]
                yield index, _whole(questions[index], found)

    def answer(self, questions: Sequence[Question]) -> Iterator[tuple[int, Evidence]]:
        return ((index, scored.evidence) for index, scored in self.ask(questions))

    def source_for(self, task: Task) -> Source:
        chat = task.chat and self.applies_chat_template
        prompt = task.label_set.fingerprint(chat=chat)
        more = self.chat_identity() if chat else []
        return self.source(fingerprint(prompt, *more) if more else prompt)

    def classify(self, texts: Sequence[str], task: Task) -> Iterator[tuple[int, Evidence]]:
        blank = self._question("", task)
        return self.answer([blank.around(text, blank.before, blank.after) for text in texts])

    def reporting(self, count: int, task: Task) -> AbstractContextManager[object]:
        return self.run(count, self._question("", task))

    def _question(self, text: str, task: Task) -> Question:
        question = task.label_set.question(text)
        return question.changed(self.chat) if task.chat else question


def _whole(question: Question, parts: list[Scored]) -> Scored:
    if not question.parts:
        return parts[0]
    found = iter(parts)
    own = [next(found) if x else None for x in question.parts]
    # lm-eval takes the label with the highest value, which is here each label's own log-odds.
    responses = [(x.responses[YES][0] - x.responses[NO][0] if x else 0.0, False) for x in own]
    return Scored(joined([x.evidence if x else None for x in own]), responses)
