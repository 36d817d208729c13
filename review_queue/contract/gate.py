"""What happens to a text that the rule proposes to accept."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto


class Fate(Enum):
    AUDITED = auto()
    ACCEPTED = auto()
    HELD = auto()


@dataclass(kw_only=True)
class Gate:
    rate: float
    """The probability of an audit."""
    room: int
    """How many more texts may be accepted before a proof covers them."""
    coin: Callable[[], float] = field(default_factory=lambda: secrets.SystemRandom().random)
    """Nobody may be able to foresee it, so it is no hash of the text or its id."""

    def admit(self) -> Fate:
        if self.coin() < self.rate:
            return Fate.AUDITED
        if self.room <= 0:
            return Fate.HELD
        self.room -= 1
        return Fate.ACCEPTED
