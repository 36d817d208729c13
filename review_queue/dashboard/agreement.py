"""Agreement between moderators, and the interval around a measured rate."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from statistics import NormalDist

_Z = NormalDist().inv_cdf(0.975)


def krippendorff_alpha(units: Iterable[Sequence[Hashable]]) -> float | None:
    """Nominal α = 1 − observed / expected disagreement, over each unit's values.

    None where it is undefined: no unit has two values, or every value is the same.
    """
    totals: Counter[Hashable] = Counter()
    observed = 0.0
    for values in units:
        if (m := len(values)) > 1:
            counts = Counter(values)
            totals.update(counts)
            observed += (m * m - sum(c * c for c in counts.values())) / (m - 1)
    n = totals.total()
    unlike_pairs = n * n - sum(c * c for c in totals.values())
    return 1 - (n - 1) * observed / unlike_pairs if unlike_pairs else None


def wilson_interval(count: int, n: int) -> tuple[float, float]:
    """Wilson's 95% interval for a share, which holds up at small n and near 0."""
    centre = (count + _Z**2 / 2) / (n + _Z**2)
    half = _Z * math.sqrt(count * (n - count) / n + _Z**2 / 4) / (n + _Z**2)
    return (0.0 if count == 0 else centre - half, 1.0 if count == n else centre + half)
