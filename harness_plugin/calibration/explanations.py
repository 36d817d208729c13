"""Why a prediction is doubtful, in terms that the review page shows as they are."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from harness_plugin.core.batch import Batch, first_answer, rows_with
from harness_plugin.core.records import (
    Alarm,
    Evidence,
    Explanation,
    Flip,
    Prediction,
    ScoredDocument,
    Vote,
    Votes,
)
from harness_plugin.core.trajectory_features import FEATURES
from harness_plugin.methods import Method
from harness_plugin.methods.fused import Fused
from harness_plugin.methods.per_label import PerLabel
from harness_plugin.methods.semantic import Semantic
from harness_plugin.methods.trajectory import Trajectory

VOTES_SHOWN = 5
ALARMS_SHOWN = 3
_SMALLEST_SHARE = 0.01
_SMALLEST_ALARM = 0.02


def explain(
    predictions: Sequence[Prediction], methods: Mapping[str, Method]
) -> list[Explanation | None]:
    """Explain each from its evidence, and from those of `methods` that gave an answer. Where
    labels do not compete, it is the answer's own question that is explained, or the likeliest."""
    each = {name: method for name, method in methods.items() if isinstance(method, PerLabel)}
    if not each:
        return _explained(predictions, methods)
    rest = next(iter(each.values())).rest
    by_column = defaultdict(list)
    for row, p in enumerate(predictions):
        if p.scores and p.evidence:
            label = p.label if p.label in p.scores else max(p.scores, key=p.scores.__getitem__)
            by_column[p.labels.index(label)].append(row)
    found = [None if p.evidence else p.explanation for p in predictions]
    for column, rows in by_column.items():
        batch = Batch([predictions[row] for row in rows], None).about(column, rest)
        own = {name: fit for name, method in each.items() if (fit := method.each[column])}
        for row, explanation in zip(rows, _explained(batch.documents, own), strict=True):
            found[row] = explanation
    return found


def _explained(
    documents: Sequence[ScoredDocument], methods: Mapping[str, Method]
) -> list[Explanation | None]:
    alarms = _alarms(Batch(documents, None), methods)
    return [_explanation(p, methods, alarms.get(row, [])) for row, p in enumerate(documents)]


def _explanation(
    prediction: ScoredDocument, methods: Mapping[str, Method], alarms: list[Alarm]
) -> Explanation | None:
    evidence = prediction.evidence
    if evidence is None:
        return getattr(prediction, "explanation", None)  # Another classifier's line keeps its own.
    if evidence.failure:
        return None
    parts: dict[str, list[Any]] = {}
    if evidence.votes and isinstance(semantic := methods.get("semantic"), Semantic):
        parts["silent_vote"] = _silent_vote(semantic, evidence.votes, prediction.labels)
    parts["hints"] = _hints(evidence, prediction.labels)
    if evidence.features is not None:
        cosines = evidence.features[:, FEATURES.index("direction to final")]
        parts["trajectory"] = cosines.astype(np.float64).round(3).tolist()
    parts["alarms"] = alarms
    found = {name: part for name, part in parts.items() if part}
    return Explanation(**found) if found else None


def _alarms(batch: Batch, methods: Mapping[str, Method]) -> dict[int, list[Alarm]]:
    """By row, for the documents that the probe can read."""
    fused = methods.get("fused")
    probe = fused.probe if isinstance(fused, Fused) else methods.get("trajectory")
    if not isinstance(probe, Trajectory) or not (rows := rows_with(batch, probe.reads)).any():
        return {}
    added = probe.contributions(batch.where(rows)).astype(np.float64).reshape(rows.sum(), -1)
    largest = np.argsort(-added, axis=1)[:, :ALARMS_SHOWN]
    sizes = np.take_along_axis(added, largest, axis=1).tolist()
    return {
        row: [
            Alarm(
                layer=place // len(FEATURES) + 1,
                feature=FEATURES[place % len(FEATURES)],
                contribution=round(size, 3),
            )
            for place, size in zip(*pair, strict=True)
            if size >= _SMALLEST_ALARM
        ]
        for row, *pair in zip(np.flatnonzero(rows).tolist(), largest.tolist(), sizes, strict=True)
    }


def _silent_vote(semantic: Semantic, votes: Votes, labels: list[str]) -> list[Vote]:
    """The largest votes. Those of tokens other than a label itself come first: they are what
    the restricted softmax does not see."""
    ballots = semantic.ballots(votes)
    if (total := ballots.sum()) <= 0:
        return []
    tokens, columns = np.nonzero(ballots >= _SMALLEST_SHARE * total)
    shares, own = ballots[tokens, columns] / total, votes.cosines[tokens, columns] > 0.999
    order = np.lexsort((-shares, own))[:VOTES_SHOWN]
    shown = (x[order].tolist() for x in (tokens, columns, shares.round(3)))
    return [
        Vote(token=votes.tokens[token], label=labels[column], share=share)
        for token, column, share in zip(*shown, strict=True)
    ]


def _hints(evidence: Evidence, labels: list[str]) -> list[Flip]:
    first = first_answer(evidence) if evidence.distracted else None
    return [
        Flip(
            style=x.style,
            hinted=labels[x.hinted],
            answer=labels[x.answer],
            confidence=round(x.confidence, 3),
            flipped=x.answer != first.answer,
        )
        for x in evidence.distracted or ()
        if first
    ]
