"""What `learn` remembers of a task from one run to the next. The queue stores it as JSON."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import datetime
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    TypeAdapter,
    ValidationError,
)

from harness_plugin.calibration.risk_control.proof import Claim, Entry, Labels, Proof, renamed
from harness_plugin.calibration.risk_control.reliability import Reliability
from harness_plugin.core.errors import SecondlookError
from harness_plugin.files.predictions_file import describe
from review_queue.contract.limits import Limit

K = TypeVar("K")


def _from_pairs(key: Any) -> PlainValidator:
    pairs = TypeAdapter(list[tuple[key, int]])
    return PlainValidator(lambda value: Counter(dict(pairs.validate_python(value))))


_TO_PAIRS = PlainSerializer(lambda counts: [pair for pair in counts.items() if pair[1]])
Verdicts = Annotated[Counter[Labels], _from_pairs(Labels), _TO_PAIRS]
Entries = Annotated[Counter[Entry], _from_pairs(Entry), _TO_PAIRS]


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Period(_Part):
    """One proof. Another begins when a limit's meaning changes."""

    number: int
    began: datetime
    first: int
    """The number of its first proposal."""
    proven: int
    """That of the last one which it covers."""
    earlier: int
    """How many texts had been accepted before."""
    limits: list[Limit] = []
    confidence: float = 0.95
    """As they were last asked for. Under a budget, the claims may be looser."""
    claims: list[Claim] = []
    entries: Entries = Field(default_factory=Counter)
    found: Verdicts = Field(default_factory=Counter)
    lowest_rate: float = 1
    proven_rate: float = 1

    @property
    def proof(self) -> Proof:
        """It shares the totals, and changes them in place."""
        return Proof(**{name: getattr(self, name) for name in Proof.__annotations__})


class Calibration(_Part):
    """What is known about the probabilities of one line of models."""

    calibrators: list[str] = []
    """Those whose probabilities are alike."""
    reliability: list[tuple[Limit, Reliability]] = []
    sample: list[int] = []
    """The items of a random sample, which people decide before anything is proposed."""
    sampled: Verdicts = Field(default_factory=Counter)
    started: bool = False


class State(_Part):
    version: Literal[2] = 2
    harmless: str | None = None
    """As the first random sample showed it."""
    verdicts: int = 0
    found: Verdicts = Field(default_factory=Counter)
    """Of all periods since the guidelines' rules last changed."""
    fitted_verdicts: int = 0
    fitted_lines: int = 0
    fitted_stale: int = 0
    """At the latest fit: the verdicts, the lines, and the verdicts that lacked today's evidence."""
    calibration: Calibration = Field(default_factory=Calibration)
    period: Period | None = None

    @classmethod
    def read(cls, stored: Mapping[str, Any] | None, today: Callable[[str], str]) -> Self:
        """With each label under the name that it has now."""
        try:
            state = cls.model_validate(stored or {})
        except ValidationError as error:
            raise SecondlookError(
                f"What `learn` has stored cannot be read: {describe(error)}. Upgrade secondlook."
            ) from None

        def limit(old: Limit) -> Limit:
            return old.renamed(today)

        def verdicts(counts: Counter[Labels]) -> Counter[Labels]:
            return _merged(counts, lambda labels: renamed(labels, today))

        state.harmless = state.harmless and today(state.harmless)
        state.found, known = verdicts(state.found), state.calibration
        known.sampled = verdicts(known.sampled)
        known.reliability = [(limit(x), own) for x, own in known.reliability]
        if period := state.period:
            period.limits, period.found = list(map(limit, period.limits)), verdicts(period.found)
            period.claims = [replace(x, limit=limit(x.limit)) for x in period.claims]
            period.entries = _merged(period.entries, lambda entry: entry.renamed(today))
        return state


def _merged(counts: Counter[K], key: Callable[[K], K]) -> Counter[K]:
    merged: Counter[K] = Counter()
    for old, count in counts.items():
        merged[key(old)] += count
    return merged
