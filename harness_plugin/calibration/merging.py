"""Merges predictions files and exports, so that each document counts once."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness_plugin.calibration.sampling import Coverage, from_queue
from harness_plugin.core.keyed_random import keyed_random
from harness_plugin.core.pool import Pool, check_source, survey
from harness_plugin.core.records import Prediction
from harness_plugin.files.predictions_file import read_predictions, rereadable

Key = tuple[str, str, float]


@dataclass
class Label:
    prediction: Prediction
    weight: float
    """The inverse of its probability of being labelled."""
    uniform: bool
    """Whether it was labelled whatever its confidence."""
    surveyed: float = 0
    """Its weight in the pool's mean label distribution."""


@dataclass
class Gathered:
    pools: list[Pool] = field(default_factory=list)
    labels: defaultdict[str, list[Label]] = field(default_factory=lambda: defaultdict(list))
    """By task."""
    audits_open: Counter[str] = field(default_factory=Counter)
    """By task, the audited documents that have no label yet."""
    partly_labelled: set[str] = field(default_factory=set)
    """Tasks with labels that are neither the queue's nor those of a fully labelled file."""


def gather(paths: Sequence[Path]) -> Gathered:
    """Read the files twice, and keep only the labelled lines in memory.

    Where a document has several labels, the moderators' wins, and else the later file's.
    """
    gathered = Gathered()
    coverage: defaultdict[tuple[Path, str], Coverage] = defaultdict(Coverage)
    labels: dict[Key, Label] = {}
    overruled: dict[Key, bool] = {}
    for path in dict.fromkeys(paths):
        found = []
        for prediction in read_predictions(rereadable(path)):
            coverage[path, prediction.task].add(prediction)
            if prediction.gold:
                prediction.explanation = None
                prediction.methods = {}
                found.append(prediction)
        for prediction in found:
            how, key = coverage[path, prediction.task], _key(prediction)
            if how.unrouted and not how.complete and not from_queue(prediction):
                gathered.partly_labelled.add(prediction.task)
            label = Label(prediction, *how.sampling(prediction))
            reviewed = from_queue(prediction) or not how.unrouted
            if (earlier := labels.get(key)) is not None:
                label = _merge(earlier, label, keep_earlier=overruled[key] and not reviewed)
            labels[key], overruled[key] = label, reviewed or overruled.get(key, False)

    def documents() -> Iterator[tuple[Prediction, float]]:
        seen = set()
        for path in dict.fromkeys(paths):
            for prediction in read_predictions(path):
                key = _key(prediction)
                if key in labels:
                    _borrow_evidence(labels[key].prediction, prediction)
                    if not coverage[path, prediction.task].reviewed_only:
                        labels[key].surveyed = 1
                elif key not in seen:
                    seen.add(key)
                    gathered.audits_open[prediction.task] += bool(prediction.audit)
                    yield prediction, 1
        for label in labels.values():
            # Without the rest of its run, a reviewed document stands for those that are missing.
            label.surveyed = label.surveyed or label.weight
            gathered.labels[label.prediction.task].append(label)
            yield label.prediction, label.surveyed

    gathered.pools = survey(documents())
    return gathered


def _key(prediction: Prediction) -> Key:
    """An id with other text is another document: a label must never attach to new text."""
    return prediction.task, prediction.id, keyed_random("text", prediction.text)


def _merge(earlier: Label, later: Label, keep_earlier: bool) -> Label:
    """One's gold, and the sampling of whichever was likelier to reach the document."""
    check_source(earlier.prediction.source, later.prediction)
    prediction = earlier.prediction if keep_earlier else later.prediction
    return Label(prediction, min(earlier.weight, later.weight), earlier.uniform or later.uniform)


def _borrow_evidence(labelled: Prediction, other: Prediction) -> None:
    check_source(labelled.source, other)
    if labelled.evidence is None and other.evidence is not None:
        for name in ("evidence", "source", "labels", "group", "route_by", "always_review"):
            setattr(labelled, name, getattr(other, name))
