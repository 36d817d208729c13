"""Each run's figures on the shared documents, and its paired difference from the first run."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property, partial
from itertools import compress
from typing import NamedTuple

import numpy as np

from harness_plugin.core.arrays import Bools, Floats
from harness_plugin.core.batch import Batch
from harness_plugin.core.records import Answer, Prediction
from harness_plugin.metrics.all_figures import (
    Statistic,
    against_gold,
    answers_of,
    is_right,
    methods_of,
    standard_error,
)
from harness_plugin.report.curves import effective_size
from harness_plugin.report.grouping import fields_of
from harness_plugin.report.line_rows import route_of
from harness_plugin.report.matching import Shared
from harness_plugin.report.tables import DOCUMENTS_SHOWN, MAIN
from review_queue.rates import FEWEST, groups_of
from review_queue.rates.estimates import Z
from review_queue.rates.groups import GROUPS_SHOWN
from review_queue.rates.sentences import NO_VALUE

_BY_METHOD = ("acc", "ece", "auroc")


class Difference(NamedTuple):
    value: float
    low: float
    high: float

    @property
    def sign(self) -> int:
        """0 where the interval holds zero."""
        return int(self.low > 0) - int(self.high < 0)


class Figure(NamedTuple):
    title: str
    better: int
    """1 where higher is better, −1 where lower is, 0 where neither."""
    documents: int
    values: list[float]
    """One for each run, or none where the documents are too few."""
    differences: list[Difference | None]
    """One for each run after the first. It is None where the bootstrap sees no variation."""
    is_share: bool = True


def paired_difference(first: Bools, second: Bools, weights: Floats) -> Difference:
    """The second share less the first, with Bonett and Price's interval. That adds one document
    to each kind of disagreement, so that a handful of them is not taken for a difference."""
    size = effective_size(weights)
    gained, lost = (np.average(x, weights=weights) for x in (second & ~first, first & ~second))
    up, down = ((share * size + 1) / (size + 2) for share in (gained, lost))
    radius = Z * np.sqrt((up + down - (up - down) ** 2) / (size + 2))
    low, high = np.clip([up - down - radius, up - down + radius], -1, 1).tolist()
    return Difference(float(gained - lost), low, high)


class Comparison:
    def __init__(self, shared: Shared, by: str | None = None) -> None:
        self._shared, self._by = shared, by
        self._weights = shared.weights
        self._labelled = shared.weights > 0
        self._labels = np.array([[p.label for p in run] for run in shared.runs], object)
        self._right = np.array([[is_right(p, p.gold) for p in run] for run in shared.runs])
        self._accepted = np.array([[route_of(p).would_accept for p in run] for run in shared.runs])
        self._routed = all(part.routed for part in shared.parts)
        self._everything = np.ones(len(shared.weights), bool)

    @cached_property
    def agreement(self) -> list[float]:
        """For each later run, the share of documents to which it gives the first run's label."""
        return (self._labels[1:] == self._labels[0]).mean(axis=1).tolist()

    @cached_property
    def answers(self) -> list[Figure]:
        """Of the answer that routing used."""
        if not self._labelled.any():
            return []
        answers = [[_own_answer(p) for p in run] for run in self._shared.runs]
        return self._metrics(answers, [metric.key for metric in MAIN], prefix="")

    @cached_property
    def methods(self) -> list[Figure]:
        """Of each method that every run has, unless the one above is the only one."""
        runs = self._shared.runs
        names = [methods_of(run) for run in runs]
        if self._labelled.sum() < FEWEST or max(map(len, names)) < 2:
            return []
        return [
            figure
            for name in names[0]
            if all(name in others for others in names)
            for figure in self._metrics(
                [[answers_of(p).get(name) for p in run] for run in runs], _BY_METHOD, f"{name}: "
            )
        ]

    @cached_property
    def routing(self) -> list[Figure]:
        if not self._routed:
            return []
        figures = self._automated("Automated", self._everything)
        if self._labelled.any() and self._shared.random:
            figures += [self._accepted_error(), *self._misses()]
        return figures

    @cached_property
    def groups(self) -> list[Figure]:
        """Accuracy and the share automated, in the largest groups."""
        if self._by is None:
            return []
        members = defaultdict(list)
        for n, document in enumerate(zip(*self._shared.runs, strict=True)):
            values = (fields_of(p).get(self._by) for p in document)
            for name in groups_of(next((x for x in values if x is not None), None)):
                members[NO_VALUE if name is None else name].append(n)
        accuracy, automated = [], []
        for name in sorted(members, key=lambda x: (-len(members[x]), x))[:GROUPS_SHOWN]:
            inside = np.isin(np.arange(len(self._weights)), members[name])
            if self._labelled.any():
                accuracy.append(self._share(f"Accuracy: {name}", 1, self._right, inside))
            automated += self._automated(f"Automated: {name}", inside)
        return accuracy + automated

    @cached_property
    def differing(self) -> list[Sequence[Prediction]]:
        """Documents on which the runs disagree: labelled ones first, and the most confident."""
        disagree = (self._labels != self._labels[0]).any(axis=0)
        documents = compress(zip(*self._shared.runs, strict=True), disagree)
        ranked = sorted(documents, key=lambda x: (not x[0].gold, -min(p.confidence for p in x)))
        return list(ranked[:DOCUMENTS_SHOWN])

    def _automated(self, title: str, among: Bools) -> list[Figure]:
        """This needs no labels, but does need the documents that nobody reviewed."""
        if not self._routed or any(part.decided_only for part in self._shared.parts):
            return []
        return [_paired_share(title, 0, self._accepted[:, among], np.ones(among.sum()))]

    def _share(self, title: str, better: int, hits: Bools, among: Bools) -> Figure:
        among = among & self._labelled
        return _paired_share(title, better, hits[:, among], self._weights[among])

    def _misses(self) -> list[Figure]:
        if not all(part.labels.classes for part in self._shared.parts):
            return []
        gold = [p.gold or () for p in self._shared.runs[0]]
        counts = Counter(label for labels in compress(gold, self._labelled) for label in labels)
        return [
            self._share(
                f"Missed: {label}",
                -1,
                self._accepted & (self._labels != label),
                np.array([label in labels for labels in gold]),
            )
            for label, _ in counts.most_common()
        ]

    def _accepted_error(self) -> Figure:
        """The runs accept different documents, so this is a difference of two ratios."""
        accepted, right = self._accepted[:, self._labelled], self._right[:, self._labelled]
        weights = self._weights[self._labelled]
        title, documents = "Wrong among the accepted", int(accepted.any(axis=0).sum())
        if min(effective_size(weights[x]) for x in accepted) < FEWEST:
            return Figure(title, -1, documents, [], [])
        ratios = [partial(_ratio, x & ~y, x) for x, y in zip(accepted, right, strict=True)]
        return Figure(title, -1, documents, *_bootstrapped(ratios, weights))

    def _metrics(
        self, answers: list[list[Answer | None]], keys: Sequence[str], prefix: str
    ) -> list[Figure]:
        weights = self._weights[self._labelled]
        right = [
            [answer is not None and is_right(answer, p.gold) for p, answer in pairs]
            for pairs in map(partial(zip, strict=True), self._shared.runs, answers)
        ]
        figures = [self._share(f"{prefix}Accuracy", 1, np.array(right), self._everything)]
        if not figures[0].values:
            return figures
        statistics = [
            dict(against_gold(batch, list(compress(given, self._labelled)), extra=False))
            for batch, given in zip(self._batches, answers, strict=True)
        ]
        for metric in (x for x in MAIN if x.key in keys and x.key != "acc"):
            defined = [x for run in statistics if callable(x := run.get(metric.key))]
            if len(defined) == len(statistics):
                found = _bootstrapped(defined, weights)
                title = prefix + metric.title
                figures.append(Figure(title, metric.better, len(weights), *found, is_share=False))
        return figures

    @cached_property
    def _batches(self) -> list[Batch]:
        return [
            Batch(list(compress(run, self._labelled)), part.labels.classes)
            for run, part in zip(self._shared.runs, self._shared.parts, strict=True)
        ]


def _own_answer(prediction: Prediction) -> Answer | None:
    if not prediction.label:
        return None
    return Answer(label=prediction.label, confidence=prediction.confidence)


def _paired_share(title: str, better: int, hits: Bools, weights: Floats) -> Figure:
    """`hits` is (runs, documents)."""
    if effective_size(weights) < FEWEST:
        return Figure(title, better, len(weights), [], [])
    values = np.average(hits, axis=1, weights=weights).tolist()
    differences = [paired_difference(hits[0], other, weights) for other in hits[1:]]
    return Figure(title, better, len(weights), values, list(differences))


def _ratio(hits: Bools, among: Bools, weights: Floats) -> Floats:
    with np.errstate(invalid="ignore"):
        return (weights @ hits) / (weights @ among)


def _bootstrapped(
    statistics: Sequence[Statistic], weights: Floats
) -> tuple[list[float], list[Difference | None]]:
    """Both runs are scored on the same resamples, so what the documents add to both cancels."""
    values = [float(statistic(weights / weights.mean())) for statistic in statistics]
    errors = [standard_error(partial(_gap, statistics[0], x), weights) for x in statistics[1:]]
    gaps = [value - values[0] for value in values[1:]]
    return values, [
        None if isinstance(error, str) else Difference(gap, gap - Z * error, gap + Z * error)
        for gap, error in zip(gaps, errors, strict=True)
    ]


def _gap(first: Statistic, second: Statistic, weights: Floats) -> Floats:
    return second(weights) - first(weights)
