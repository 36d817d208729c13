"""The limits that `fit` is asked to prove. Unlike those of `learn`, they have no defaults."""

from collections.abc import Collection
from typing import Annotated

from pydantic import Field

from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.settings import suggest
from harness_plugin.methods import Parameters
from review_queue.contract.limits import Limit, TaskLimits
from review_queue.wording import exact_percent

OpenShare = Annotated[float, Field(gt=0, lt=1)]


class Limits(Parameters):
    """Limits that must all hold together, with the probability `confidence`."""

    max_error: OpenShare | None = None
    max_miss: dict[str, OpenShare] = Field(default_factory=dict)
    confidence: OpenShare = 0.95

    @classmethod
    def of(cls, asked: TaskLimits) -> "Limits":
        misses = {label: share for label, share in asked.max_miss.items() if share < 1}
        error = None if asked.max_error == 1 else asked.max_error
        return cls(max_error=error, max_miss=misses, confidence=asked.confidence)

    @classmethod
    def just(cls, limit: Limit) -> "Limits":
        label, share, _ = limit
        return cls(max_error=share) if label is None else cls(max_miss={label: share})

    def each(self) -> list[Limit]:
        error = [] if self.max_error is None else [Limit(None, self.max_error)]
        return error + [Limit(*pair) for pair in sorted(self.max_miss.items())]

    def __bool__(self) -> bool:
        return self.max_error is not None or bool(self.max_miss)

    def __str__(self) -> str:
        return f"probability {exact_percent(self.confidence)}, " + ", and ".join(
            map(str, self.each())
        )

    def check_labels(self, task: str, labels: Collection[str]) -> None:
        for label in self.max_miss:
            if label not in labels:
                raise SecondlookError(
                    f"There is a miss limit for {label!r}, which is not a label of {task}. "
                    f"{suggest(label, labels)}"
                )
