"""What `learn` last found. The dashboard, `stats`, health and exports all speak from it."""

from collections.abc import Callable
from datetime import datetime
from enum import StrEnum
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict

from review_queue.contract.limits import Limit


class Stage(StrEnum):
    STARTING = "starting"
    """It waits for the verdicts on a random sample."""
    STEERING = "steering"
    """A rule is expected to keep the limits."""
    TEACHING = "teaching"
    """None is yet, and more verdicts may improve the model."""
    TOO_FEW = "too few"
    """No model could prove the limits on so few texts."""
    OUT_OF_REACH = "out of reach"
    FINISHED = "finished"
    """Nothing more of what is stored can be accepted."""


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid")


class LimitProgress(_Part):
    limit: Limit
    bound: float | None = None
    """The lowest limit that is proven, once any text is covered."""
    expected: float | None = None
    """The same, as the plan expects it."""
    audits: int = 0
    losses: int = 0
    """The audits that have a verdict, and those among them that count against the limit."""
    above: bool = False
    """Whether the latest audits are clearly above it."""
    texts: int | None = None
    fewest: int | None = None
    """Where there are too few: about how many texts it concerns, and how many a proof takes."""
    costs: dict[float, float] = {}
    """For some shares of this limit alone, the share of texts that would need a person."""

    @property
    def proven(self) -> bool:
        return self.bound is not None and self.bound <= self.limit.share

    @property
    def state(self) -> str:
        if self.above:
            return "above the limit"
        return "proven" if self.proven else "too few texts" if self.fewest else "not proven"


class Point(_Part):
    """One moment of the dashboard's chart."""

    at: datetime
    no_person: float
    bounds: list[tuple[Limit, float]]


class Progress(_Part):
    version: Literal[2] = 2
    at: datetime
    stage: Stage
    confidence: float
    limits: list[LimitProgress]
    harmless: str | None = None
    harmless_found: bool = False
    """Whether the verdicts showed it, as nobody named one."""

    since: datetime
    until: datetime
    covered: int = 0
    """The proof is about the texts that were settled between those times. So many of them were
    accepted with no person."""
    ahead: int = 0
    """The texts that have been accepted since."""
    earlier: int = 0
    """Those that had been accepted before it began."""

    texts: int
    accepted: int
    held: int = 0
    """The open texts that are expected to be accepted."""
    verdicts: int = 0
    asked: int = 0
    audits: int = 0
    """The audits that have no verdict yet."""
    stale: int = 0
    """The texts that an earlier model or prompt scored."""

    accepted_share: float = 0
    """Of typical texts, by routing alone."""
    audit_rate: float | None = None
    texts_a_day: float | None = None
    """None for a file."""
    decisions: float | None = None
    """What the plan costs: in a day, or for the rest of a file."""
    budget: int | None = None
    history: list[Point] = []

    @property
    def no_person(self) -> float:
        return self.accepted / max(self.texts, 1)

    @property
    def promised(self) -> bool:
        return bool(self.limits) and all(x.proven and not x.above for x in self.limits)

    def renamed(self, today: Callable[[str], str]) -> Self:
        new = self.model_copy(deep=True)
        new.harmless = new.harmless and today(new.harmless)
        for each in new.limits:
            each.limit = each.limit.renamed(today)
        for point in new.history:
            point.bounds = [(limit.renamed(today), bound) for limit, bound in point.bounds]
        return new
