"""The report's tables: the summary, the methods, the labels and the documents to look at."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from harness_plugin.calibration.routing import AUDIT
from harness_plugin.calibration.sampling import from_queue
from harness_plugin.core.records import Prediction
from harness_plugin.metrics import figures
from harness_plugin.report.part import Part
from harness_plugin.report.rates import Rate, Z, rate

DOCUMENTS_SHOWN = 15


class Metric(NamedTuple):
    key: str
    title: str
    better: int
    """1 where higher is better, −1 where lower is, 0 where neither."""
    meaning: str


MAIN = (
    Metric("acc", "Accuracy", 1, "the share of answers that are right"),
    Metric("macro_f1", "Macro-F1", 1, "F1 averaged over labels, so that rare ones count as much"),
    Metric("ece", "ECE", -1, "the mean gap between confidence and accuracy, in 15 bins"),
    Metric("brier", "Brier", -1, "the mean squared gap between confidence and being right"),
    Metric("auroc", "AUROC", 1, "how often a right answer is more confident than a wrong one"),
    Metric("aurc", "AURC", -1, "the error rate of what is accepted, averaged over all cut-offs"),
    Metric("soft_brier", "Soft Brier", -1, "the mean squared gap to the share of raters"),
)
FURTHER = (
    Metric("equal_mass_ece", "Equal-mass ECE", -1, "ECE in bins that hold equally many answers"),
    Metric("multiclass_brier", "Multi-class Brier", -1, "the Brier score over all labels"),
    Metric("log_loss", "Log loss", -1, "minus the logarithm of the right label's probability"),
    Metric("class_auroc", "Class AUROC", 1, "each label's probability as a detector of it"),
    Metric("flip_rate", "Flip rate", 0, "the share of misleading hints that changed the answer"),
    Metric("fallback_rate", "Fell back", 0, "the share with no vote, where softmax answered"),
    Metric("unanswered_rate", "Unanswered", 0, "the share of documents without an answer"),
)


class Cell(NamedTuple):
    value: float
    margin: float | None
    best: bool


class MethodTable:
    def __init__(self, part: Part) -> None:
        self._figures = figures(part.predictions, extra=True, weights=part.line_weights)
        self._methods = part.methods
        self.main, self.further = (
            [x for x in metrics if self._values(x)] for metrics in (MAIN, FURTHER)
        )

    def value(self, key: str, method: str | None) -> float | None:
        return self._figures.values.get(f"{key},{method}")

    def cell(self, metric: Metric, method: str) -> Cell | None:
        if (value := self.value(metric.key, method)) is None:
            return None
        error = self.value(f"{metric.key}_stderr", method)
        shown = {round(other * metric.better, 3) for other in self._values(metric)}
        best = len(shown) > 1 and round(value * metric.better, 3) == max(shown)
        return Cell(value, None if error is None else Z * error, best)

    def left_out(self, metrics: list[Metric]) -> dict[str, str]:
        """For each reason that a figure is missing, which figures it explains."""
        titles: defaultdict[str, dict[str, None]] = defaultdict(dict)
        for metric in metrics:
            for method in self._methods:
                if reason := self._figures.left_out.get(f"{metric.key},{method}"):
                    titles[reason][metric.title] = None
        return {reason: ", ".join(names) for reason, names in titles.items()}

    def _values(self, metric: Metric) -> list[float]:
        values = (self.value(metric.key, method) for method in self._methods)
        return [value for value in values if value is not None]


@dataclass(frozen=True)
class Summary:
    accuracy: Rate | None
    commonest: tuple[str, float] | None
    """The commonest gold label, and the accuracy of always answering it."""
    confidence: float
    """The mean, over the documents that `accuracy` is of, or over all where there is none."""
    accepted: float | None
    accepted_error: Rate | None
    reasons: list[tuple[str, int]]
    from_queue: int
    audited: int
    shortened: int


def summarise(part: Part) -> Summary:
    routed = [p for p in part.predictions if p.route]
    passed = np.array([_would_be_accepted(p) for p in part.labelled], bool)
    reviewed = [p for p in part.labelled if from_queue(p)]
    confidences = [p.confidence for p in part.labelled or part.predictions]
    only_reviewed = len(reviewed) == len(part.predictions)
    return Summary(
        accuracy=rate(part.right, part.weights),
        commonest=_commonest(part),
        confidence=float(np.average(confidences, weights=part.weights if part.labelled else None)),
        accepted=sum(p.route == "accept" for p in routed) / len(routed)
        if routed and not only_reviewed
        else None,
        accepted_error=rate(~part.right[passed], part.weights[passed]),
        reasons=Counter(p.reason for p in routed if p.reason).most_common(),
        from_queue=len(reviewed),
        audited=sum(map(_would_be_accepted, reviewed)),
        shortened=sum(bool(p.evidence and p.evidence.shortened) for p in part.predictions),
    )


def _commonest(part: Part) -> tuple[str, float] | None:
    shares: defaultdict[str, float] = defaultdict(float)
    for prediction, weight in zip(part.labelled, part.weights / part.weights.sum(), strict=True):
        for label in set(prediction.gold or ()):
            shares[label] += weight
    if not shares or not part.labels.classes:
        return None
    return max(sorted(shares.items()), key=lambda entry: entry[1])


def _would_be_accepted(prediction: Prediction) -> bool:
    """An audited document was confident enough, and is the only view of those that were. An
    export's route is "review" even where a later prediction gave no reason for one."""
    rerouted = from_queue(prediction) and prediction.evidence is not None and not prediction.reason
    return prediction.route == "accept" or prediction.reason == AUDIT or rerouted


class LabelRow(NamedTuple):
    label: str
    answered: int
    confidence: float | None
    reviewed: float | None
    gold: int
    precision: Rate | None
    recall: Rate | None
    taken_for: list[tuple[str, int]]
    """What the model said most often when it missed this label."""


def label_rows(part: Part) -> list[LabelRow]:
    """One row for each label, the commonest first. No rows where labels differ by question."""
    answered = defaultdict(list)
    for prediction in part.predictions:
        answered[prediction.label].append(prediction)
    said = np.array([p.label for p in part.labelled], object)
    rows = []
    for label in part.labels.classes or ():
        mine = answered[label]
        routes = [p.route == "review" for p in mine if p.route]
        chosen = said == label
        gold = np.array([label in (p.gold or ()) for p in part.labelled], bool)
        instead = Counter(x for x in said[gold & ~part.right] if x)
        rows.append(
            LabelRow(
                label=label,
                answered=len(mine),
                confidence=float(np.mean([p.confidence for p in mine])) if mine else None,
                reviewed=float(np.mean(routes)) if routes else None,
                gold=int(gold.sum()),
                precision=rate(gold[chosen], part.weights[chosen]),
                recall=rate(chosen[gold], part.weights[gold]),
                taken_for=instead.most_common(2),
            )
        )
    return sorted(rows, key=lambda row: (-row.gold, -row.answered))


def confident_mistakes(part: Part) -> list[Prediction]:
    wrong = [p for p, right in zip(part.labelled, part.right, strict=True) if p.label and not right]
    return sorted(wrong, key=lambda p: -p.confidence)[:DOCUMENTS_SHOWN]


def least_confident(part: Part) -> list[Prediction]:
    return sorted(part.predictions, key=lambda p: p.confidence)[:DOCUMENTS_SHOWN]
