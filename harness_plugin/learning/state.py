"""What `learn` remembers of a task from one run to the next. The queue stores it as JSON."""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, PlainValidator

from harness_plugin.calibration.ladder import Ladder
from harness_plugin.calibration.limits import Limits
from harness_plugin.calibration.rules import Rule
from harness_plugin.core.arrays import Ints

Numbers = Annotated[
    Ints,
    PlainValidator(lambda values: np.asarray(values, np.int64)),
    PlainSerializer(lambda array: array.tolist()),
]


def _none() -> Any:
    return Field(default_factory=lambda: np.zeros(0, np.int64))


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True)

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


class Draft(_Part):
    """A fitted model."""

    name: str
    taught: Numbers
    """The items whose verdicts it was given."""
    examples: list[int]
    """How many of those have each label."""
    calibrated: bool
    """Whether they were enough to learn from."""
    last_item: int
    """An item with a higher id came after the fit."""
    texts: int
    """How many texts the task then had."""


class Trial(_Part):
    """One model's ladder of rules, under test for one set of limits."""

    draft: Draft
    ladder: Ladder
    budget: float
    """Its share of the chance of a false guarantee."""
    spent: bool = False
    """Whether it has read enough labels that it could have passed."""
    counted: Numbers = _none()
    lost: Numbers = _none()
    """The `Tally` of the test order, as far as it was read."""
    known: Numbers = _none()
    """1 at each place of the order whose verdict it has seen."""
    rule: int = -1
    """The most lenient rule that is proven."""

    @property
    def limits(self) -> Limits:
        return self.ladder.limits

    @property
    def accepted(self) -> float:
        return float(self.ladder.share_at(self.rule))


class Router(_Part):
    """A model and a rule, which together route."""

    draft: Draft
    rule: Rule
    proven: Limits | None = None


class State(_Part):
    basis: dict[str, str] = Field(default_factory=dict)
    order: Numbers = _none()
    """The items of the test, in its order. It is only ever added to."""
    trials: int = 0
    """How many trials have taken a share of the budget for these test labels."""
    watch_after: int | None = None
    """Items with a higher id came after the test began."""
    since: float = 0
    """When the texts last changed. Those that arrived earlier only teach."""
    retired: Numbers = _none()
    """The uniform sample that showed that change. It only teaches, too."""
    asked: Numbers = _none()
    draft: Draft | None = None
    """The newest fit."""
    proven: Trial | None = None
    """The trial whose rule is in force."""
    trial: Trial | None = None
    """The one that may follow it."""
    router: Router | None = None
    review_rate: float | None = None
    """The share that `router` sends to review. None where its rule came from a test."""

    def trials_spent(self) -> int:
        """A trial that is given up before it could have passed hands its budget back."""
        return self.trials - bool(self.trial and not self.trial.spent)

    def model_names(self) -> set[str]:
        holders = (self.proven, self.trial, self.router)
        return {draft.name for draft in (self.draft, *(x.draft for x in holders if x)) if draft}
