"""The models of one task: fitted on its stored evidence, and asked about each item only once."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import chain, tee

import numpy as np

from harness_plugin.calibration.answering import Plan, answer
from harness_plugin.calibration.calibrator import Fit
from harness_plugin.calibration.fitting import fit_methods
from harness_plugin.calibration.routing import forced_review
from harness_plugin.calibration.rules import Scores, chance_of
from harness_plugin.calibration.sampling import MAX_WEIGHT
from harness_plugin.core.arrays import Bools, Floats, Ints
from harness_plugin.core.pool import survey
from harness_plugin.learning.stored_task import StoredTask
from harness_plugin.methods.registry import METHOD_CLASSES
from review_queue.contract.routes import Reason

_UNLABELLED = 1000
"""Enough texts for the mean label distribution."""
_MOST_TAUGHT = 10_000
"""A fit takes no more verdicts than this, so that its time and memory are bounded."""
_RAREST = 40
"""The probabilities of this many rare labels are kept, to find examples of them."""


@dataclass(frozen=True)
class Answered:
    """One model's answers, with an entry for each item."""

    done: Bools
    label: list[str]
    method: list[str | None]
    forced: list[str | None]
    """Why a person must see it, whatever the rule."""
    confidence: Floats
    chances: Floats
    """(items, the labels that matter)."""


class StoredModels:
    def __init__(self, task: StoredTask, fits: Mapping[str, Fit], limited: Collection[str]) -> None:
        self._task, self.fits = task, dict(fits)
        items = task.snapshot
        rarest = [items.labels[column] for column in np.argsort(items.gold.sum(axis=0))[:_RAREST]]
        self._watched = [x for x in items.labels if x in limited or x in rarest]
        self._answered: dict[str, Answered] = {}

    def fit(self, rows: Ints) -> str:
        task, items = self._task, self._task.snapshot
        # Where there are too many, the random ones go first, and then the newest.
        rows = rows[np.lexsort((-rows, ~items.audit[rows]))[:_MOST_TAUGHT]]
        taught = dict(task.documents(rows))
        others = (document for _, document in task.documents(np.argsort(items.side)[:_UNLABELLED]))
        (pool,) = survey(chain(((x, 1) for x in others), ((x, 0) for x in taught.values())))
        weights = np.where(items.audit[list(taught)], MAX_WEIGHT, 1.0)
        fit, _ = fit_methods(pool, list(taught.values()), weights, hints_must_help=True)
        self.fits[fit.digest] = fit
        return fit.digest

    def scores(self, name: str, rows: Ints) -> Scores:
        found, labels = self.answered(name, rows), self._task.snapshot.labels
        column = {label: number for number, label in enumerate(labels)}
        fit = self.fits[name]
        return Scores(
            labels=labels,
            answer=np.array([column.get(found.label[row], 0) for row in rows.tolist()], np.intp),
            confidence=found.confidence[rows],
            forced=np.array([found.forced[row] is not None for row in rows.tolist()], bool),
            chances=dict(zip(self._watched, found.chances[rows].T, strict=True)),
            calibrated=bool(fit.route_by and METHOD_CLASSES[fit.route_by].needs_gold),
        )

    def answered(self, name: str, rows: Ints) -> Answered:
        """The model's answers, which now include these rows."""
        fit, count = self.fits[name], len(self._task.rows)
        if name not in self._answered:
            self._answered[name] = Answered(
                done=np.zeros(count, bool),
                label=[""] * count,
                method=[None] * count,
                forced=[Reason.MISSING_EVIDENCE] * count,
                confidence=np.zeros(count),
                chances=np.zeros((count, len(self._watched))),
            )
        found = self._answered[name]
        if not len(rows := rows[~found.done[rows]]):
            return found
        plan = Plan(self._task.classes, [fit.methods], fit.route_by, routing_only=True)
        numbered, documents = tee(self._task.documents(rows))
        predictions = answer((document for _, document in documents), {self._task.name: plan})
        for (row, _), prediction in zip(numbered, predictions, strict=True):
            found.label[row], found.method[row] = prediction.label, prediction.method
            found.forced[row] = forced_review(prediction, fit.route_by)
            found.confidence[row] = prediction.confidence
            found.chances[row] = [chance_of(prediction, label) for label in self._watched]
        found.done[rows] = True
        return found
