"""Merges predictions files and exports, so that each document counts once."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from harness_plugin.calibration.sampling import Coverage, from_queue
from harness_plugin.core.keyed_random import keyed_random
from harness_plugin.core.pool import Pool, check_source, survey
from harness_plugin.core.records import Prediction
from harness_plugin.files.label_table import label_predictions
from harness_plugin.files.predictions_file import read_predictions, rereadable
from harness_plugin.files.rows import Layout

Key = tuple[str, str, float]


_FROM_THE_RUN = ("evidence", "probs", "source", "labels", "group", "route_by", "always_review")
"""What a labelled line without evidence takes from another line of the same document."""


@dataclass(frozen=True)
class GoldLabel:
    prediction: Prediction
    weight: float
    """The inverse of its probability of being labelled."""
    uniform: bool
    """Whether it was labelled whatever its confidence."""
    run_is_given: bool = False

    @property
    def pool_weight(self) -> float:
        """Without the rest of its run, a reviewed document stands for those that are missing."""
        return 1 if self.run_is_given else self.weight


@dataclass(frozen=True)
class LabelledPool:
    pool: Pool
    labels: list[GoldLabel]
    audits_open: int
    """How many audited documents have no label yet."""
    partly_labelled: bool
    """Whether some labels are neither the queue's nor those of a fully labelled file."""


def merge_files(paths: Sequence[Path], tables: Sequence[GoldLabel] = ()) -> list[LabelledPool]:
    """Read the files twice, and keep only the labelled lines in memory.

    Where a document has several labels, the moderators' wins, and else the later file's. The
    labels of `tables` come last.
    """
    coverage: defaultdict[tuple[Path, str], Coverage] = defaultdict(Coverage)
    labels: dict[Key, GoldLabel] = {}
    moderated: set[Key] = set()
    partly_labelled: set[str] = set()
    audits_open: Counter[str] = Counter()
    for path in dict.fromkeys(paths):
        found = []
        for prediction in read_predictions(rereadable(path)):
            coverage[path, prediction.task].add(prediction)
            if prediction.gold:
                found.append(prediction.model_copy(update={"explanation": None, "methods": {}}))
        for prediction in found:
            how, key = coverage[path, prediction.task], _key(prediction)
            label = GoldLabel(prediction, *how.sampling(prediction))
            reviewed = from_queue(prediction) or not how.unrouted
            if reviewed:
                moderated.add(key)
            elif not how.complete:
                partly_labelled.add(prediction.task)
            if earlier := labels.get(key):
                label = _merge(earlier, label, keep_earlier=key in moderated and not reviewed)
            labels[key] = label
    for label in tables:
        if not label.uniform:
            partly_labelled.add(label.prediction.task)
        if earlier := labels.get(key := _key(label.prediction)):
            label = _merge(earlier, label, keep_earlier=key in moderated)
        labels[key] = label

    def documents() -> Iterator[tuple[Prediction, float]]:
        seen = set()
        for path in dict.fromkeys(paths):
            for prediction in read_predictions(path):
                key = _key(prediction)
                if key in labels:
                    labels[key] = _with_evidence(labels[key], prediction)
                    if not coverage[path, prediction.task].reviewed_only:
                        labels[key] = replace(labels[key], run_is_given=True)
                elif key not in seen:
                    seen.add(key)
                    audits_open[prediction.task] += bool(prediction.audit)
                    yield prediction, 1
        yield from ((label.prediction, label.pool_weight) for label in labels.values())

    pools = survey(documents())
    by_task = defaultdict(list)
    for label in labels.values():
        by_task[label.prediction.task].append(label)
    return [
        LabelledPool(
            pool,
            labels=[label for task in pool.sources for label in by_task[task]],
            audits_open=sum(audits_open[task] for task in pool.sources),
            partly_labelled=not partly_labelled.isdisjoint(pool.sources),
        )
        for pool in pools
    ]


def labels_from_tables(
    tables: Sequence[Path], paths: Sequence[Path], layout: Layout, *, uniform: bool
) -> tuple[list[GoldLabel], list[str]]:
    """The lines of `paths` that the tables have labels for, and what there is to say about it."""
    labels, notes = [], []
    for table in tables:
        found = label_predictions(table, paths, layout)
        labels += [GoldLabel(p, 1, uniform or found.complete) for p in found.predictions]
        notes += found.notes
    return labels, notes


def _key(prediction: Prediction) -> Key:
    """An id with other text is another document: a label must never attach to new text."""
    return prediction.task, prediction.id, keyed_random("text", prediction.text)


def _merge(earlier: GoldLabel, later: GoldLabel, *, keep_earlier: bool) -> GoldLabel:
    """One's gold, and the sampling of whichever was likelier to reach the document."""
    check_source(earlier.prediction.source, later.prediction)
    kept = earlier.prediction if keep_earlier else later.prediction
    return GoldLabel(kept, min(earlier.weight, later.weight), earlier.uniform or later.uniform)


def _with_evidence(label: GoldLabel, other: Prediction) -> GoldLabel:
    check_source(label.prediction.source, other)
    if label.prediction.evidence is not None or other.evidence is None:
        return label
    borrowed = {name: getattr(other, name) for name in _FROM_THE_RUN}
    return replace(label, prediction=label.prediction.model_copy(update=borrowed))
