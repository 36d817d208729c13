"""The dashboard's charts over time: each bound beside its limit, and the share with no person."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from review_queue.contract.progress import Point

WIDTH, HEIGHT = 300, 100


class Chart(NamedTuple):
    title: str
    top: float
    """The share at its upper edge."""
    line: str
    limit_line: str
    """Both as the points of a polyline."""
    latest: float
    limit: float | None


def charts(history: Sequence[Point]) -> list[Chart]:
    """All have one time axis. There are none until `learn` has run twice."""
    if len(history) < 2 or history[0].at == history[-1].at:
        return []
    start, span = history[0].at, history[-1].at - history[0].at

    def line(values: Sequence[tuple[datetime, float]], top: float) -> str:
        places = ((WIDTH * (at - start) / span, HEIGHT * (1 - min(y / top, 1))) for at, y in values)
        return " ".join(f"{x:.1f},{y:.1f}" for x, y in places)

    shares = [(point.at, point.no_person) for point in history]
    found = [Chart("Needed no person", 1, line(shares, 1), "", shares[-1][1], None)]
    for limit, latest in history[-1].bounds:
        own = [
            (p.at, x.share, y) for p in history for x, y in p.bounds if x.subject == limit.subject
        ]
        top = min(1.5 * max(latest, *(share for _, share, _ in own)), 1)
        bounds = line([(at, bound) for at, _, bound in own], top)
        limits = line([(at, share) for at, share, _ in own], top)
        found.append(Chart(limit.title, top, bounds, limits, latest, limit.share))
    return found
