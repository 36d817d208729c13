"""The report's tables: the summary, the methods, the labels and the documents to look at."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from harness_plugin.core.records import Prediction
from harness_plugin.metrics import figures
from harness_plugin.metrics.all_figures import is_right
from harness_plugin.report.part import Part
from review_queue.rates import Estimate, LabelRates
from review_queue.rates.estimates import Z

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
    Metric("macro_f1_several", "Macro-F1, several", 1, "with each label at its own best cut-off"),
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
        self._figures = figures(
            part.labelled or part.predictions, extra=True, weights=list(part.weights) or None
        )
        if 0 < len(part.labelled) < len(part.predictions):
            # What needs no gold label is taken from all documents.
            bare = (p.model_copy(update={"gold": None}) for p in part.predictions)
            self._figures.values |= figures(bare).values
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
    accuracy: Estimate
    commonest: tuple[str, float] | None
    """The commonest gold label, and the accuracy of always answering it."""
    confidence: float
    """The mean, over the documents that `accuracy` is of, or over all where there is none."""
    reasons: list[tuple[str, int]]
    shortened: int


def summarise(part: Part) -> Summary:
    accuracy = part.sample.estimate((row, not row.wrong) for row in part.sample.weights)
    if accuracy.enough:
        confidence = np.average([p.confidence for p in part.labelled], weights=part.weights)
    else:
        confidence = np.mean([p.confidence for p in part.predictions])
    reasons = Counter(p.reason for p in part.predictions if p.route == "review" and p.reason)
    return Summary(
        accuracy=accuracy,
        commonest=_commonest(part) if accuracy.enough else None,
        confidence=float(confidence),
        # An export's reasons are those of all rounds, and do not add up to today's routing.
        reasons=[] if part.from_queue else reasons.most_common(),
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


class LabelRow(NamedTuple):
    label: str
    answered: int
    confidence: float | None
    answers_reviewed: float | None
    """Of the texts to which the model gave this label, the share that routing sends to review."""
    routing: LabelRates
    reviewed: Estimate
    """The same share of the texts whose right label this is."""
    precision: Estimate
    recall: Estimate
    taken_for: list[tuple[str, int]]
    """What the model said most often when it missed this label."""


def label_rows(part: Part) -> list[LabelRow]:
    """One row for each label, the commonest first. No rows where labels differ by question."""
    answered, taken_for = defaultdict(list), defaultdict(list)
    for prediction, row in zip(part.predictions, part.rows, strict=True):
        answered[prediction.label].append((prediction.confidence, not row.would_accept))
        if row.label and row.wrong:
            for label in row.verdict:
                taken_for[label].append(row.label)
    sample, random = part.sample, part.rates.sample
    rows = []
    for label in part.labels.classes or ():
        means = np.mean(answered[label], axis=0).tolist() if answered[label] else [None, None]
        rows.append(
            LabelRow(
                label=label,
                answered=len(answered[label]),
                confidence=means[0],
                answers_reviewed=means[1] if part.routed else None,
                routing=part.rates.of(label),
                reviewed=random.estimate(
                    (x, not x.would_accept) for x in random.weights if label in x.verdict
                ),
                precision=sample.estimate(
                    (x, not x.wrong) for x in sample.weights if x.label == label
                ),
                recall=sample.estimate(
                    (x, x.label == label) for x in sample.weights if label in x.verdict
                ),
                taken_for=Counter(taken_for[label]).most_common(2),
            )
        )
    return sorted(rows, key=lambda row: (-row.recall.of, -row.answered))


def confident_mistakes(part: Part) -> list[Prediction]:
    wrong = [p for p in part.with_gold if p.label and not is_right(p, p.gold)]
    return sorted(wrong, key=lambda p: -p.confidence)[:DOCUMENTS_SHOWN]


def least_confident(part: Part) -> list[Prediction]:
    return sorted(part.predictions, key=lambda p: p.confidence)[:DOCUMENTS_SHOWN]
