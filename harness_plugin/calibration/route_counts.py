"""What a user is told about routed predictions: how many went where, and what was left out."""

from collections import Counter
from collections.abc import Iterator, Mapping

from harness_plugin.core.records import Prediction
from review_queue.wording import percent


class RouteCounts:
    def __init__(self) -> None:
        self._reasons: Counter[str | None] = Counter()

    def add(self, prediction: Prediction) -> Prediction:
        """Count it and hand it back, so that a stream can be counted as it is written."""
        self._reasons[prediction.reason] += 1
        return prediction

    def extend(self, later: "RouteCounts") -> None:
        self._reasons += later._reasons

    def sentence(self) -> str:
        """As in "90 of 100 accepted (90.0%), 10 to review (8 low confidence, 2 audit)." """
        accepted, total = self._reasons[None], self._reasons.total()
        why = ", ".join(f"{n:,} {reason}" for reason, n in self._reasons.most_common() if reason)
        return (
            f"{accepted:,} of {total:,} accepted ({percent(accepted / max(total, 1), 1)}), "
            f"{total - accepted:,} to review" + (f" ({why})." if why else ".")
        )


def left_out_lines(left_out: Mapping[str, str]) -> Iterator[str]:
    """One sentence for each reason, from the reason for each method."""
    for reason in dict.fromkeys(left_out.values()):
        names = ", ".join(name for name, why in left_out.items() if why == reason)
        yield f"Left out {names}: {reason.rstrip('.')}."
