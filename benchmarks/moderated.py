"""Labelled predictions in a queue, with the data set's labels standing in for moderators.

`InDatabase` goes through the real queue, and `InMemory` gives the same results without its cost.
"""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from benchmarks.memory_queue import MemoryQueue
from harness_plugin.calibration.calibrator import Fit
from harness_plugin.calibration.limits import Limits
from harness_plugin.calibration.rules import Rule
from harness_plugin.calibration.sampling import audit_draw, side_draw
from harness_plugin.core.arrays import Ints
from harness_plugin.core.records import Prediction
from harness_plugin.files.predictions_file import to_line
from harness_plugin.learning.job import learn_task
from harness_plugin.learning.snapshot import Snapshot
from harness_plugin.learning.stored_models import StoredModels
from review_queue.accounts import users
from review_queue.db.engine import Database
from review_queue.intake.storing import store
from review_queue.review import decisions, leases, tickets

AUDIT_RATE = 0.02


class Result(NamedTuple):
    promised: bool
    asked: int
    fit: Fit
    rule: Rule


def in_new_order(predictions: Sequence[Prediction], order: int) -> list[Prediction]:
    """Other ids give another random start and another test."""
    ordered = []
    for number, prediction in enumerate(predictions):
        id_ = f"{order}-{number}"
        audit = audit_draw(prediction.task, id_) < AUDIT_RATE
        route = {"route": "review" if audit else "accept", "reason": "audit" if audit else None}
        sample = {"audit": audit, "review_probability": AUDIT_RATE, "sample_rate": AUDIT_RATE}
        ordered.append(prediction.model_copy(update={"id": id_} | route | sample))
    return ordered


class InDatabase:
    def __init__(self, database: Database, predictions: Sequence[Prediction]) -> None:
        self.database, self._gold = database, {}
        self.add(predictions)

    def add(self, predictions: Sequence[Prediction]) -> None:
        self._gold |= {p.id: p.gold for p in predictions}
        store(self.database, (to_line(p.model_copy(update={"gold": None})) for p in predictions))

    def learn(self, limits: Limits) -> Result:
        outcome = learn_task(self.database, limits=limits)
        (fit,) = outcome.calibrator.fits
        assert fit.rule
        return Result(outcome.promised, outcome.asked, fit, fit.rule)

    def moderate(self, count: int) -> list[str]:
        """Decide the items that the queue serves next, and return their ids."""
        served = []
        with self.database.write(durable=False) as session:
            user = users.find(session, "stand-in") or users.add(
                session, "stand-in", "moderator", "!"
            )
            while len(served) < count and (item := leases.claim(session, user.id)):
                ticket = tickets.issue(item, user.id, [])
                decisions.decide(session, item, ticket, "label", self._gold[item.key])
                served.append(item.key)
        return served


class InMemory:
    """It also stands in for the `StoredTask` of its models."""

    def __init__(
        self, predictions: Sequence[Prediction], offers: Literal["evidence", "probs", "nothing"]
    ) -> None:
        self.rows, self.name, self.classes = predictions, predictions[0].task, predictions[0].labels
        self._queue = MemoryQueue(self.classes, offers)
        self._queue.add(
            np.array([[label in (p.gold or ()) for label in self.classes] for p in predictions]),
            np.array([audit_draw(p.task, p.id) for p in predictions]),
            np.array([side_draw(p.text) for p in predictions]),
            AUDIT_RATE,
        )
        self.models = StoredModels(self, {}, self.classes)  # type: ignore[arg-type]

    @property
    def snapshot(self) -> Snapshot:
        return self._queue.snapshot()

    def documents(self, rows: Ints) -> Iterator[tuple[int, Prediction]]:
        return ((row, self.rows[row]) for row in sorted(rows.tolist()))

    def learn(self, limits: Limits) -> Result:
        step = self._queue.learn(self.models, limits)
        self._asked, router = step.asked, step.router
        fit = self.models.fits[router.draft.name]
        return Result(step.promised, len(step.asked), fit, router.rule)

    def moderate(self, count: int) -> list[str]:
        self._queue.label(self._asked[:count])
        return [self.rows[row].id for row in self._asked[:count]]


def spend(task: InDatabase | InMemory, limits: Limits, labels: int, every: int = 250) -> Result:
    """Run `learn` and label what it asks for, until the labels are spent or it wants no more."""
    while (result := task.learn(limits)).asked and labels:
        labels -= len(task.moderate(min(result.asked, labels, every)))
    return result
