"""A task's model: fitted on the stored evidence, and asked about the texts that it has not seen."""

from collections.abc import Collection, Iterator, Sequence
from itertools import chain, tee
from typing import Any

import numpy as np

from harness_plugin.calibration.answering import Plan, answer
from harness_plugin.calibration.calibrator import Fit
from harness_plugin.calibration.fitting import fit_methods
from harness_plugin.calibration.risk_control.controller import Texts
from harness_plugin.calibration.risk_control.reliability import Reliability
from harness_plugin.calibration.routing import forced_review
from harness_plugin.calibration.rules import chance_of
from harness_plugin.calibration.sampling import MAX_WEIGHT
from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.pool import LabelLists, survey
from harness_plugin.core.records import Prediction
from harness_plugin.files.predictions_file import checked_prediction
from harness_plugin.learning.state import Calibration
from harness_plugin.pipeline.queueing.learned_task import (
    ItemView,
    QueuedTask,
    StoredItem,
    proposals,
)
from review_queue.contract.limits import Limit
from review_queue.contract.routes import Reason

MOST_TAUGHT = 10_000
"""A fit takes the newest verdicts, up to this many, so that its time and memory are bounded."""
_MOST_RESCORED = 3000
_UNLABELLED = 1000
"""Enough texts for the mean label distribution."""
_LOOKED_AT = 50
"""The task's labels are those of so many of its newest lines."""
_NEW_RULES = 500
"""With this many verdicts under new rules, those under the old ones no longer teach."""
_ESSENTIAL = ("format", "task", "id", "text", "labels", "label", "confidence")
_NOT_NEEDED = ("methods", "explanation", "fields", "table", "guidelines", "descriptions")
_BY_THE_MODEL = {
    *(Reason.NO_ANSWER, Reason.MISSING_EVIDENCE, Reason.ALWAYS_REVIEW),
    *(Reason.NEEDS_LABELS, Reason.OTHER_LANGUAGE),
}
_BY_THE_RULE = {
    *(Reason.LOW_CONFIDENCE, Reason.POSSIBLE_MISS, Reason.NO_GUARANTEE),
    *(Reason.AUDIT, Reason.SAMPLE),
}
_FINAL_REASONS = set(Reason) - _BY_THE_MODEL - _BY_THE_RULE


def is_unclaimed(item: ItemView) -> bool:
    """Whether it is for `learn` to say what becomes of an open item that is not proposed."""
    touched = item.votes or item.follows or item.round != item.first_round or item.counted
    return not touched and item.reason not in _FINAL_REASONS


def is_forced(item: ItemView) -> bool:
    return item.reason in _FINAL_REASONS or item.reason in _BY_THE_MODEL


class Models:
    """Works with the texts that were scored as the newest one was. Others cannot be compared."""

    def __init__(self, task: QueuedTask, latest: Sequence[ItemView]) -> None:
        self._task, self._latest = task, [item.id for item in latest]
        line = task.newest_line()
        if line is None:
            raise SecondlookError(f"The task {task.name} has no texts. Run `secondlook score`.")
        self._newest, self._source = _prediction(line), line.get("source")
        lists = LabelLists()
        lists.add(line["labels"])
        for _, other in task.items(self._latest[:_LOOKED_AT], evidence=False):
            if self._source == other.get("source"):
                lists.add(other["labels"])
        if lists.classes is None:
            raise SecondlookError(
                f"The labels of {task.name} differ from text to text, and `learn` needs one list. "
                "Score all texts with the same labels, or use `secondlook fit`."
            )
        self.labels = lists.classes

    def suits(self, fit: Fit) -> bool:
        return fit.objection(self._task.name, self.labels, self._newest.source) is None

    def fit(self) -> tuple[Fit, list[int]]:
        """The fit, and the newest items whose verdicts lack today's evidence."""
        task = self._task
        ids = task.read(proposals.latest_verdicts, MOST_TAUGHT)
        taught, weights, is_old, stale = [], [], [], set(ids[:_MOST_RESCORED])
        for (item, _), document in self._documents(ids):
            stale.discard(item.id)
            document.gold = item.verdict
            taught.append(document)
            weights.append(MAX_WEIGHT if item.spot_check else 1)
            is_old.append(bool(task.rules_changed_at and item.changed_at < task.rules_changed_at))
        # The old rules' verdicts give way as the new ones come.
        old = max(1 - (len(taught) - sum(is_old)) / _NEW_RULES, 0) / 4
        kept = np.where(is_old, old, weights)
        taught = [document for document, weight in zip(taught, kept, strict=True) if weight]
        others = [x for _, x in self._documents(self._latest[:_UNLABELLED])] or [self._newest]
        (pool,) = survey(chain(((x, 1) for x in others), ((x, 0) for x in taught)))
        fit, _ = fit_methods(pool, taught, kept[kept > 0], hints_must_help=True)
        # The digests of the texts that taught it would confirm one that has been purged.
        return fit.model_copy(update={"taught": None}), sorted(stale, reverse=True)

    def scored(
        self, fit: Fit, items: Sequence[ItemView], labels: Collection[str]
    ) -> list[ItemView]:
        """The items with the fit's answers, and its `chances` of these labels."""
        found = {
            x.id: x._replace(
                calibrator=fit.digest, chances={}, reason=Reason.MISSING_EVIDENCE.value
            )
            for x in items
        }
        plan = Plan(self.labels, [fit.methods], fit.route_by, routing_only=True)
        stored, documents = tee(self._documents(list(found)))
        answers = answer((document for _, document in documents), {self._task.name: plan})
        for ((item, _), _), new in zip(stored, answers, strict=True):
            reason = forced_review(new, fit.route_by) or Reason.NO_GUARANTEE
            found[item.id] = found[item.id]._replace(
                **{
                    name: getattr(new, name) for name in ("label", "confidence", "scores", "method")
                },
                chances={"": 0.0} | {label: chance_of(new, label) for label in labels},
                reason=reason.value,
            )
        return list(found.values())

    def _documents(self, ids: Sequence[int]) -> Iterator[tuple[StoredItem, Prediction]]:
        for stored in self._task.items(ids, evidence=True):
            line = stored.line
            if line.get("source") == self._source and set(line["labels"]) <= set(self.labels):
                yield stored, _prediction(line | {"always_review": self._newest.always_review})


def _prediction(line: dict[str, Any]) -> Prediction:
    try:
        return checked_prediction({x: line[x] for x in line if x not in _NOT_NEEDED})
    except ValueError:  # The queue takes lines whose evidence is of no use to us.
        return Prediction.model_validate({name: line[name] for name in _ESSENTIAL})


def lacks_chances(item: ItemView, labels: Collection[str]) -> bool:
    """Empty `chances` mean that the model cannot answer it."""
    chances = item.chances
    return chances is None or (bool(chances) and any(x not in chances for x in labels))


def reliability_of(calibration: Calibration, limit: Limit) -> Reliability:
    for known, reliability in calibration.reliability:
        if known.subject == limit.subject:
            return reliability
    calibration.reliability.append((limit, Reliability()))
    return calibration.reliability[-1][1]


def expected(items: Sequence[ItemView], limits: Sequence[Limit], known: Calibration) -> Texts:
    """What the model expects of items that it has scored."""
    chances, corrected = np.zeros((2, len(limits), len(items)))
    answered = np.zeros(chances.shape, bool)
    answers = [item.answer for item in items]
    for row, limit in enumerate(limits):
        answered[row] = [limit.concerns(labels) for labels in answers]
        chances[row] = [_chance(item, limit) for item in items]
        corrected[row] = reliability_of(known, limit).corrected(chances[row])
    forced = np.array([is_forced(item) for item in items], bool)
    return Texts(chances=chances, corrected=corrected, answered=answered, forced=forced)


def _chance(item: ItemView, limit: Limit) -> float:
    if limit.label is None:
        return 1 - item.confidence
    if item.label == limit.label and limit.label not in (item.scores or ()):
        chance = item.confidence
    else:
        chance = (item.chances or {}).get(limit.label, 1 - item.confidence)
    return 1 - chance if limit.harmless else chance
