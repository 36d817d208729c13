"""What a line's route does to its item."""

import random
from collections import Counter
from datetime import datetime
from typing import Any

from sqlalchemy.orm import Session

from review_queue.contract.routes import Reason, Route, answered_labels
from review_queue.db.columns import AnyRow, digest
from review_queue.db.models import Task
from review_queue.intake.admission import Admission, ordinary_priority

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


def held_columns(task: Task, route: Route) -> dict[str, Any]:
    """In a task that `learn` manages, a text that is not proposed, or not yet."""
    reason = Reason.NO_GUARANTEE.value if route.would_accept else route.reason
    held = route._replace(
        needs_person=True, reason=reason, promised=False, held_out=True, review_probability=1.0
    )
    priority = ordinary_priority(reason, route.confidence, proposed=False)
    columns = _columns(task, held._replace(audit=False, sample_rate=None), priority)
    return columns | {"rerouted": True}


class Placement:
    """Works out items' columns, and notes what moved."""

    def __init__(self, session: Session, moment: datetime) -> None:
        self.counts: Counter[str] = Counter()
        self.to_publish: list[int] = []
        """The stored items whose final labels change."""
        self.admission = Admission(session, moment)
        self._moment = moment

    def for_new_text(
        self, task: Task, route: Route, priority: float, text: tuple[int, int] | None
    ) -> dict[str, Any]:
        """`text` is the item's id and revision, or None for one that must not be proposed."""
        columns = self._placed(task, route, priority, text)
        self._count(columns)
        return columns | {"asked": False, "counted": None, "changed_at": self._moment}

    def for_new_line(
        self, task: Task, item: AnyRow, route: Route, priority: float
    ) -> dict[str, Any]:
        """For the text that the item has already."""
        managed = self.admission.gate(task.id) is not None
        is_final = item.state == "accepted" and (managed or task.require_guarantee)
        if is_final or item.proposal or (managed and not is_untouched(item)):
            return {"rerouted": True}
        if not is_untouched(item):
            # A line that does not say may have been fitted to this verdict, and flatter the audit.
            unknown = item.state == "decided" and route.held_out is None
            return ({} if unknown else _newest(task, route)) | _over_all_rounds(item, route)

        columns = self._placed(
            task, route, priority, None if item.asked else (item.id, item.revision)
        )
        if item.asked:  # It keeps its place until `learn` lets it go.
            columns["priority"] = item.priority
        answer = answered_labels(columns["label"], columns["scores"])
        moved = item.state != columns["state"]
        if moved:
            self._count(columns)
            self.counts["closed"] += columns["state"] == "accepted"
        if moved or (
            item.state == "accepted" and answered_labels(item.label, item.scores) != answer
        ):
            self.to_publish.append(item.id)
            columns |= {"changed_at": self._moment, "held_by": None, "held_until": None}
        return columns

    def _placed(
        self, task: Task, route: Route, priority: float, text: tuple[int, int] | None
    ) -> dict[str, Any]:
        gate = self.admission.gate(task.id)
        by_the_rule = bool(gate and gate.calibrator and gate.calibrator == route.calibrator)
        if gate and (by_the_rule or task.require_guarantee):
            columns = held_columns(task, route)
            if by_the_rule and route.would_accept and text:
                return self.admission.propose(task.id, *text, columns, at_once=True)
            return columns
        if route.would_accept and task.require_guarantee and not route.promised:
            reason = Reason.NO_GUARANTEE.value
            if not route.audit:
                priority = ordinary_priority(reason, route.confidence, proposed=False)
            held = route._replace(needs_person=True, reason=reason, review_probability=1.0)
            return _columns(task, held, priority) | {"spot_check": False}
        return _columns(task, route._replace(promised=route.promised and not gate), priority)

    def _count(self, columns: dict[str, Any]) -> None:
        self.counts["queued" if columns["needs_person"] else "accepted"] += 1
        self.counts["held"] += columns["reason"] in (Reason.NO_GUARANTEE, Reason.NEEDS_LABELS)


def _newest(task: Task, route: Route) -> dict[str, Any]:
    return {
        "routed_label": task.current_label(route.label),
        "routed_confidence": route.confidence,
        "method": route.method,
        "would_accept": route.would_accept,
        "promised": route.promised,
        "calibrator": route.calibrator,
        "held_out": route.measures,
    }


def _columns(task: Task, route: Route, priority: float) -> dict[str, Any]:
    return _newest(task, route) | {
        "label": task.current_label(route.label),
        "confidence": route.confidence,
        "scores": route.scores and task.current_scores(route.scores),
        "priority": priority,
        "needs_person": route.needs_person,
        "reason": route.reason,
        "audit": route.audit,
        "spot_check": route.audit and route.would_accept,
        "sample_rate": route.sample_rate,
        "review_probability": route.review_probability,
        "sampled_late": False,
        "rerouted": False,
        "proposal": None,
        "chances": None,
        "state": "open" if route.needs_person else "accepted",
    }


def _over_all_rounds(item: AnyRow, route: Route) -> dict[str, Any]:
    """The sampling record of an item that a person has acted on.

    Each round's audit sample holds that of a lower rate, so the chance of being drawn in any round
    is the highest. An untouched item takes the newest rate alone, as earlier rounds never got to
    it. The weights then add up to the number of texts, however much of each round was decided.
    """
    drawn_now = route.audit and not item.audit
    return {
        "sampled_late": item.sampled_late or (drawn_now and item.state == "decided"),
        "audit": item.audit or route.audit,
        "sample_rate": highest(item.sample_rate, route.sample_rate),
        "review_probability": highest(item.review_probability, route.review_probability),
    }


def highest(*rates: float | None) -> float | None:
    return max((rate for rate in rates if rate is not None), default=None)
