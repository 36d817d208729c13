"""Why a prediction is doubtful, in terms that the review page shows as they are."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from harness_plugin.core.batch import Batch, fields_of, first_answer
from harness_plugin.core.records import Alarm, Evidence, Explanation, Flip, Prediction, Vote, Votes
from harness_plugin.core.trajectory_features import FEATURES
from harness_plugin.methods import Method
from harness_plugin.methods.fused import Fused
from harness_plugin.methods.semantic import Semantic
from harness_plugin.methods.trajectory import Trajectory

VOTES_SHOWN = 5
ALARMS_SHOWN = 3
_SMALLEST_SHARE = 0.01
_SMALLEST_ALARM = 0.02


def explain(prediction: Prediction, methods: Mapping[str, Method]) -> Explanation | None:
    """Explain from the evidence, and from those of `methods` that gave an answer."""
    evidence = prediction.evidence
    if evidence is None:
        return prediction.explanation  # Another classifier's line keeps its own.
    if evidence.failure:
        return None
    parts: dict[str, list[Any]] = {}
    if evidence.votes and isinstance(semantic := methods.get("semantic"), Semantic):
        parts["silent_vote"] = _silent_vote(semantic, evidence.votes, prediction.labels)
    parts["hints"] = _hints(evidence, prediction.labels)
    if evidence.features is not None:
        cosines = evidence.features[:, FEATURES.index("direction to final")]
        parts["trajectory"] = cosines.astype(np.float64).round(3).tolist()
        if probe := _probe(methods, evidence):
            parts["alarms"] = _alarms(probe, prediction)
    found = {name: part for name, part in parts.items() if part}
    return Explanation(**found) if found else None


def _probe(methods: Mapping[str, Method], evidence: Evidence) -> Trajectory | None:
    fused = methods.get("fused")
    probe = fused.probe if isinstance(fused, Fused) else methods.get("trajectory")
    return probe if isinstance(probe, Trajectory) and probe.reads(fields_of(evidence)) else None


def _alarms(probe: Trajectory, prediction: Prediction) -> list[Alarm]:
    added = probe.contributions(Batch([prediction], None))[0].astype(np.float64)
    largest = np.unravel_index(np.argsort(-added, axis=None)[:ALARMS_SHOWN], added.shape)
    return [
        Alarm(layer=layer + 1, feature=FEATURES[index], contribution=round(added[layer, index], 3))
        for layer, index in zip(*largest, strict=True)
        if added[layer, index] >= _SMALLEST_ALARM
    ]


def _silent_vote(semantic: Semantic, votes: Votes, labels: list[str]) -> list[Vote]:
    """The largest votes. Those of tokens other than a label itself come first: they are what
    the restricted softmax does not see."""
    ballots = semantic.ballots(votes)
    if ballots.sum() <= 0:
        return []
    shares = ballots / ballots.sum()
    tokens, columns = np.nonzero(shares >= _SMALLEST_SHARE)
    own = votes.cosines[tokens, columns] > 0.999
    order = np.lexsort((-shares[tokens, columns], own))[:VOTES_SHOWN]
    return [
        Vote(token=votes.tokens[token], label=labels[column], share=round(shares[token, column], 3))
        for token, column in zip(tokens[order], columns[order], strict=True)
    ]


def _hints(evidence: Evidence, labels: list[str]) -> list[Flip]:
    first = first_answer(evidence)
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
