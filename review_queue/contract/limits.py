"""The limits that a user asks for. A limit that is proven is a guarantee."""

import shlex
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from review_queue.wording import exact_percent

DEFAULT_ERROR = 0.05
DEFAULT_MISS = 0.2
DEFAULT_CONFIDENCE = 0.95

Share = Annotated[float, Field(gt=0, le=1)]
"""A limit of 1 is no limit."""


class Limit(NamedTuple):
    label: str | None
    """The label whose misses are limited. None for the error rate of all that is accepted."""
    share: float
    harmless: bool = False
    """Whether it is turned round, and limits all other texts that are accepted as `label`."""

    @property
    def subject(self) -> tuple[str | None, bool]:
        """What it is a limit on."""
        return self.label, self.harmless

    def concerns(self, labels: Collection[str]) -> bool:
        """For a miss limit, whether these labels make a text one that must not be missed."""
        return any(x != self.label for x in labels) if self.harmless else self.label in labels

    def renamed(self, today: Callable[[str], str]) -> Self:
        return self._replace(label=self.label and today(self.label))

    @property
    def title(self) -> str:
        if self.label is None:
            return "Wrong among the accepted"
        return f"Let through as “{self.label}”" if self.harmless else f"Missed: {self.label}"

    def clause(self, amount: str) -> str:
        if self.label is None:
            return f"{amount} of the texts accepted with no person are wrong"
        if self.harmless:
            name = f"“{self.label}”"
            return f"{amount} of the texts that are not {name} are accepted as {name}"
        return f"{amount} of the “{self.label}” texts are accepted under another label"

    def __str__(self) -> str:
        return self.clause(f"at most {exact_percent(self.share)}")

    @property
    def option(self) -> str:
        """The limit as it is written on the command line."""
        if self.label is None:
            return f"--max-error {self.share:g}"
        if self.harmless:
            return f"--max-let-through {self.share:g}"
        return f"--max-miss {shlex.quote(f'{self.label}={self.share:g}')}"


class TaskLimits(BaseModel):
    """What a lead or a label set has asked for. The defaults fill in what is None."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    max_error: Share | None = None
    max_miss: dict[str, Share] = {}
    max_let_through: Share | None = None
    """Of the texts that are not harmless, the share that may be accepted as harmless."""
    harmless: str | None = None
    confidence: Annotated[float, Field(gt=0, lt=1)] = DEFAULT_CONFIDENCE
    budget: Annotated[int, Field(gt=0)] | None = None
    """Decisions a day."""

    @classmethod
    def of_line(cls, line: Mapping[str, Any]) -> Self:
        """Those of its label set. Another tool's line may use the names for other things."""
        limits: dict[str, Any] = {}
        for name in ("max_error", "max_miss", "harmless"):
            with suppress(ValidationError):
                limits |= cls.model_validate({name: line.get(name)}, strict=True).model_dump(
                    include={name}
                )
        if limits.get("harmless") not in line.get("labels", ()):
            limits.pop("harmless", None)
        return cls(**limits)

    def following(self, old: "TaskLimits", new: "TaskLimits") -> Self:
        """These, after a label set has changed its own from `old` to `new`."""
        changed = {
            x: getattr(new, x)
            for x in ("max_error", "harmless")
            if getattr(old, x) != getattr(new, x)
        }
        misses = {
            x: r for x, r in self.max_miss.items() if old.max_miss.get(x) == new.max_miss.get(x)
        }
        misses |= {x: r for x, r in new.max_miss.items() if old.max_miss.get(x) != r}
        return self.model_copy(update=changed | {"max_miss": misses})

    def each(self, harmless: str | None = None) -> list[Limit]:
        """The limits in force. `harmless` is the label that verdicts show, where none is named."""
        limits = [Limit(None, self.max_error or DEFAULT_ERROR)]
        limits += [Limit(*pair) for pair in sorted(self.max_miss.items())]
        if (label := self.harmless or harmless) and (self.max_let_through or not self.max_miss):
            limits.append(Limit(label, self.max_let_through or DEFAULT_MISS, harmless=True))
        return [limit for limit in limits if limit.share < 1]

    def overlaid(self, newer: "TaskLimits") -> Self:
        """These, with what `newer` sets in their place."""
        given = newer.model_dump(exclude_unset=True)
        return self.model_copy(update=given | {"max_miss": self.max_miss | newer.max_miss})

    def renamed(self, today: Callable[[str], str]) -> Self:
        """Labels that were merged keep the stricter limit."""
        misses: dict[str, float] = {}
        for label, share in self.max_miss.items():
            misses[today(label)] = min(share, misses.get(today(label), 1))
        harmless = self.harmless and today(self.harmless)
        return self.model_copy(update={"max_miss": misses, "harmless": harmless})
