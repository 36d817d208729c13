"""A share that was measured on a sample, with its interval."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, Self

Z = NormalDist().inv_cdf(0.975)
"""Every interval is a 95% one."""
FEWEST = 20
"""With fewer labels than this, even a sample without an error leaves room for 16% and more."""


def wilson_interval(share: float, size: float) -> tuple[float, float]:
    """Wilson's interval for a share of `size` texts, which holds up at small sizes and near 0."""
    centre = (share * size + Z**2 / 2) / (size + Z**2)
    radius = Z * math.sqrt(max(share * (1 - share), 0) * size + Z**2 / 4) / (size + Z**2)
    return (0.0 if share <= 0 else centre - radius, 1.0 if share >= 1 else centre + radius)


@dataclass(frozen=True)
class Estimate:
    count: int = 0
    of: int = 0
    """`count` of this many labels show what is measured. Neither number is weighted."""
    share: float = 0.0
    size: float = 0.0
    """How many labels of equal weight would tell as much."""

    @classmethod
    def unweighted(cls, count: int, of: int) -> Self:
        return cls(count, of, count / of if of else 0.0, of)

    @property
    def enough(self) -> bool:
        """Whether to show the share at all. Otherwise there are too few labels to tell."""
        return self.size >= FEWEST

    @property
    def interval(self) -> tuple[float, float]:
        return wilson_interval(self.share, self.size)

    def as_json(self, *, however_few: bool = False) -> dict[str, Any]:
        shown = self.enough or (however_few and self.of > 0)
        return {
            "count": self.count,
            "of": self.of,
            "rate": self.share if shown else None,
            "interval": self.interval if shown else None,
        }
