"""What every method is: fitted parameters, and a function from evidence to answers."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, Self, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict

from harness_plugin.core.arrays import Bools, Floats, Ints
from harness_plugin.core.batch import Batch, by_document, first_answer
from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.keyed_random import keyed_random
from harness_plugin.core.pool import Pool
from harness_plugin.core.records import Evidence, Stated

FOLDS = 5
MIN_PER_OUTCOME = 3
T = TypeVar("T")


class LeftOut(Exception):
    """A method does not apply. The message says why, as a clause."""


@dataclass(frozen=True)
class Answers:
    """One method's answers for a batch."""

    choice: Ints
    """(documents,) columns."""
    confidence: Floats
    probs: Floats | None = None
    """(documents, width)."""
    fell_back: Bools | None = None
    scores: Floats | None = None
    """(documents, width): each label's own probability, and NaN for the harmless label. With
    them an answer may have several labels, and the confidence is that all of those are right."""
    knows_language: Bools | None = None

    @classmethod
    def likeliest(cls, probs: Floats, fell_back: Bools | None = None) -> Self:
        return cls(probs.argmax(axis=1), probs.max(axis=1), probs, fell_back)


@dataclass
class Training:
    """Labelled documents to fit on."""

    batch: Batch
    weights: Floats
    """(documents,) of any scale."""
    pool: Pool
    calidist_scale: Literal["robust", "minmax"] = "robust"
    hints_must_help: bool = False
    """Whether `fused` leaves the hints out unless held-out labels show that they help."""
    _results: dict[Any, Any] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        # They then add up to the effective sample size, which penalties and priors weigh against.
        self.weights = self.weights * self.weights.sum() / (self.weights**2).sum()

    def where(self, keep: Bools) -> "Training":
        if keep.all():
            return self
        return replace(self, batch=self.batch.where(keep), weights=self.weights[keep])

    @property
    def has_both_outcomes(self) -> bool:
        """Whether enough of the model's own answers are right, and enough are wrong."""
        batch = self.batch
        first = (first_answer(x) or Stated(answer=0, confidence=0) for x in batch.evidence)
        right = batch.right(batch.column_of(x.answer for x in first)).sum()
        return min(right, len(batch) - right) >= MIN_PER_OUTCOME

    def folds(self, count: int = FOLDS) -> Ints:
        """Each document's fold for tuning. Copies of a text stay together."""
        return np.unique(_tuning_keys(self.batch), return_inverse=True)[1] % count

    def cached(self, work: Callable[["Training"], T]) -> T:
        """The result of `work`, which is done only for the first method that asks for it."""
        if work not in self._results:
            self._results[work] = work(self)
        return self._results[work]


@by_document
def _tuning_keys(batch: Batch) -> Floats:
    return np.array([keyed_random("tuning", p.text) for p in batch.documents])


class Parameters(BaseModel):
    """A part of a calibrator file."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Method(Parameters):
    """A subclass's fields are its fitted parameters, as a calibrator stores them."""

    needs: ClassVar[tuple[str, ...]] = ("loglikelihoods",)
    """Fields of the evidence."""
    lacking: ClassVar[str] = "the model gave no log-probabilities"
    """The reason to give where they are absent."""
    needs_gold: ClassVar[bool] = False
    needs_mistakes: ClassVar[bool] = False
    """Whether it learns only from which of the model's own answers are wrong."""

    @classmethod
    def applies(cls, fields: Collection[str]) -> bool:
        """Whether evidence with these fields is enough to fit on."""
        return all(name in fields for name in cls.needs)

    @classmethod
    def without_gold(cls, pool: Pool) -> Self:
        return cls()

    @classmethod
    def fit(cls, training: Training) -> Self:
        return cls.without_gold(training.pool)

    @classmethod
    def held_out(cls, training: Training) -> Answers | None:
        """Each document's answer by a fit that did not see it, where fitting gives that anyway."""
        return None

    def reads(self, fields: Collection[str]) -> bool:
        """Whether evidence with these fields is enough to answer from."""
        return self.applies(fields)

    @classmethod
    def evidence_to_fit(cls) -> frozenset[str]:
        """The fields of the evidence without which it does not apply."""
        return _essential(cls.applies)

    def evidence(self) -> frozenset[str]:
        """The fields of the evidence without which it cannot answer as it was fitted."""
        return self.evidence_to_fit() | _essential(self.reads)

    def per_label(self) -> list[Sequence[object]]:
        """The parameters that must have one entry for each label."""
        return []

    @abstractmethod
    def answer(self, batch: Batch) -> Answers:
        """For documents whose evidence it `reads`."""


def _essential(enough: Callable[[Collection[str]], bool]) -> frozenset[str]:
    fields = set(Evidence.model_fields)
    return frozenset(name for name in fields if not enough(fields - {name}))


def check_converged(converged: bool) -> None:
    if not converged:
        raise LeftOut("its solver did not converge on these labels")


def check_shape(what: str, given: int, fitted: int) -> None:
    if given != fitted:
        raise SecondlookError(
            f"The calibrator was fitted on {what} of {fitted} numbers, and these have {given}: "
            "the model is another one under the same name. Fit a new one with `secondlook fit`."
        )
