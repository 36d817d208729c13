"""What a routing does to an item. An enqueue and `learn` follow this one rule."""

import random
from collections import Counter
from datetime import datetime
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from review_queue.contract.routes import Reason, Route, answered_labels
from review_queue.db.columns import AnyRow, digest
from review_queue.db.models import StoredCalibrator, Task

_VOID_GUARANTEES = select(StoredCalibrator.task_id, StoredCalibrator.digest).where(
    StoredCalibrator.state.in_(("withdrawn", "ended"))
)
_SAMPLE = 1_000  # confidences kept for each task, which is plenty to scatter the audit sample


class ServingOrder:
    """Serves the most doubtful first, but scatters the audit sample through the rest.

    Ordered by confidence, the sample would come last, where a backlog would keep it waiting and
    moderators could recognise it. When it is scattered, whatever part of it has been decided is
    still a uniform sample.
    """

    def __init__(self) -> None:
        self._random = random.Random(0)
        self._doubtful = 0
        self._confidences: list[float] = []

    def note(self, route: Route) -> None:
        """Keep a uniform sample of the confidences that go to review outside the audit sample."""
        if route.needs_person and not route.audit:
            self._doubtful += 1
            if len(self._confidences) < _SAMPLE:
                self._confidences.append(route.confidence)
            elif (slot := self._random.randrange(self._doubtful)) < _SAMPLE:
                self._confidences[slot] = route.confidence  # reservoir sampling

    def priority(self, key: str, route: Route) -> float:
        if not route.audit:
            return route.confidence
        position = int.from_bytes(digest(key)[:6]) / 2**48
        if not self._confidences:
            return position
        return self._confidences[int(position * len(self._confidences))]


def is_untouched(item: AnyRow) -> bool:
    """Whether nobody has labelled, escalated or reopened it."""
    return item.state in ("open", "accepted") and not item.votes and item.round == item.first_round


class Placement:
    """Works out items' columns, and notes what moved."""

    def __init__(self, session: Session, moment: datetime) -> None:
        self.counts: Counter[str] = Counter()
        self.to_publish: list[int] = []
        """The stored items whose final labels change."""
        self._moment = moment
        self._void = {(row.task_id, row.digest) for row in session.execute(_VOID_GUARANTEES)}

    def columns(
        self, task: Task, item: AnyRow | None, route: Route, *, priority: float, asked: bool
    ) -> dict[str, Any]:
        """The columns that `route` sets on an item; None stands for a new one."""
        if route.promised and (task.id, route.calibrator) in self._void:
            route = route._replace(promised=False)  # The line is older than the withdrawal.
        if route.would_accept and task.require_guarantee and not route.promised:
            route = route._replace(
                would_accept=False,
                needs_person=True,
                reason=Reason.NO_GUARANTEE.value,
                review_probability=1.0,
            )
        label = task.current_label(route.label)
        scores = route.scores and task.current_scores(route.scores)
        newest = {
            "routed_label": label,
            "routed_confidence": route.confidence,
            "method": route.method,
            "would_accept": route.would_accept,
            "promised": route.promised,
            "calibrator": route.calibrator,
            "held_out": route.measures,
        }
        if item is not None and not is_untouched(item):
            if item.state == "decided" and route.held_out is None:
                newest = {}  # it may have been fitted to this verdict, and would flatter the audit
            return newest | _over_all_rounds(item, route, priority if asked else None)

        needs_person = route.needs_person or asked
        state = "open" if needs_person else "accepted"
        columns = newest | {
            "label": label,
            "confidence": route.confidence,
            "scores": scores,
            "priority": priority,
            "needs_person": needs_person,
            "reason": Reason.SAMPLE.value if asked else route.reason,
            "audit": route.audit,
            "spot_check": route.audit and route.would_accept,
            "sample_rate": route.sample_rate,
            "review_probability": 1.0 if asked and not route.audit else route.review_probability,
            "sampled_late": False,
            "asked": asked,
            "state": state,
        }
        moved = item is None or item.state != state
        self.counts["queued" if needs_person else "accepted"] += moved
        if item is None:
            columns["changed_at"] = self._moment
        elif moved or (
            state == "accepted"
            and answered_labels(item.label, item.scores) != answered_labels(label, scores)
        ):
            self.counts["closed"] += moved and state == "accepted"
            self.to_publish.append(item.id)
            columns |= {"changed_at": self._moment, "held_by": None, "held_until": None}
        return columns


def _over_all_rounds(item: AnyRow, route: Route, asked_priority: float | None) -> dict[str, Any]:
    """The sampling record of an item that a person has acted on.

    Each round's audit sample holds that of a lower rate, so the chance of being drawn in any round
    is the highest. An untouched item takes the newest rate alone, as earlier rounds never got to
    it. The weights then add up to the number of texts, however much of each round was decided.
    """
    # A negative priority is a place among the items that `learn` asked for.
    ordinary = item.priority if item.priority >= 0 else item.confidence
    drawn_now = route.audit and not item.audit
    return {
        "asked": asked_priority is not None,
        "sampled_late": item.sampled_late or (drawn_now and item.state == "decided"),
        "priority": ordinary if asked_priority is None else asked_priority,
        "audit": item.audit or route.audit,
        "sample_rate": highest(item.sample_rate, route.sample_rate),
        "review_probability": highest(item.review_probability, route.review_probability),
    }


def highest(*rates: float | None) -> float | None:
    return max((rate for rate in rates if rate is not None), default=None)
