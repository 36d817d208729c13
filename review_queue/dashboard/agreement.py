"""Agreement between moderators."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence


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
