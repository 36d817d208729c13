"""The limits that a user asks for. A limit that is proven is a guarantee."""

from collections.abc import Collection
from typing import Annotated, NamedTuple

from pydantic import Field

from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.records import ScoredDocument
from harness_plugin.core.settings import suggest
from harness_plugin.methods import Parameters

OpenShare = Annotated[float, Field(gt=0, lt=1)]


class Limit(NamedTuple):
    label: str | None
    """The label whose misses are limited. None for the error rate of all that is accepted."""
    share: float

    def __str__(self) -> str:
        if self.label is None:
            return f"at most {percent(self.share)} of what is accepted is wrong"
        return (
            f"at most {percent(self.share)} of the {self.label!r} texts are accepted under "
            "another label"
        )

    @property
    def option(self) -> str:
        """The limit as it is written on the command line."""
        if self.label is None:
            return f"--max-error {self.share:g}"
        pair = f"{self.label}={self.share:g}"
        return f"--max-miss {pair if self.label.isidentifier() else repr(pair)}"


class Limits(Parameters):
    """Limits that must all hold together, with the probability `confidence`."""

    max_error: OpenShare | None = None
    max_miss: dict[str, OpenShare] = Field(default_factory=dict)
    confidence: OpenShare = 0.95

    @classmethod
    def of(cls, document: ScoredDocument) -> "Limits":
        """Those that a line has from its label set."""
        return cls(max_error=document.max_error, max_miss=document.max_miss or {})

    @classmethod
    def just(cls, limit: Limit) -> "Limits":
        label, share = limit
        return cls(max_error=share) if label is None else cls(max_miss={label: share})

    def each(self) -> list[Limit]:
        error = [] if self.max_error is None else [Limit(None, self.max_error)]
        return error + [Limit(*pair) for pair in sorted(self.max_miss.items())]

    def __bool__(self) -> bool:
        return self.max_error is not None or bool(self.max_miss)

    def __str__(self) -> str:
        return f"probability {percent(self.confidence)}, " + ", and ".join(map(str, self.each()))

    def cover(self, wanted: "Limits") -> bool:
        """Whether `wanted` holds wherever these do."""
        own = dict(self.each())
        return self.confidence >= wanted.confidence and all(
            own.get(label, 1) <= share for label, share in wanted.each()
        )

    def overlaid(self, newer: "Limits") -> "Limits":
        """These limits, with those that `newer` sets in their place."""
        sure = newer if "confidence" in newer.model_fields_set else self
        return Limits(
            max_error=newer.max_error or self.max_error,
            max_miss=self.max_miss | newer.max_miss,
            confidence=sure.confidence,
        )

    def check_labels(self, task: str, labels: Collection[str]) -> None:
        for label in self.max_miss:
            if label not in labels:
                raise SecondlookError(
                    f"There is a miss limit for {label!r}, which is not a label of {task}. "
                    f"{suggest(label, labels)}"
                )


def percent(share: float) -> str:
    """A share that a user chose, with the digits that they gave."""
    return f"{100 * share:g}%"
