"""Which predictions go to a person."""

import math
from array import array
from collections import defaultdict
from collections.abc import Collection, Iterable

import numpy as np

from harness_plugin.core.keyed_random import keyed_random
from harness_plugin.core.records import Prediction
from harness_plugin.core.settings import Settings

NO_ANSWER = "no answer"
ALWAYS_REVIEW = "always review"
NOT_COMPARABLE = "missing evidence"
LOW_CONFIDENCE = "low confidence"
AUDIT = "audit"

_FALLBACKS = ("trajectory", "calidist", "temperature", "softmax", "verbalized")
_FIRST_LABELS = 250
"""Up to about this many, a random sample teaches more than the least confident texts do."""

Cutoff = tuple[float, float]
"""A confidence, and a draw that breaks ties. What ranks below it is reviewed."""


def routing_method(available: Collection[str], named: str | None) -> str | None:
    """`fused` where it is fitted, else the method that the task names, else the best at hand."""
    return next((x for x in ("fused", named, *_FALLBACKS, *available) if x in available), None)


def first_round_advice(settings: Settings, texts: int) -> str | None:
    """For unlabelled texts: ask for a random sample, unless there is a fit or a chosen rate."""
    chosen = settings.model_fields_set & {"review_rate", "audit_rate"}
    rate = round(_FIRST_LABELS / max(texts, 1), 3)
    if settings.calibrator or chosen or not settings.audit_rate < rate <= 0.5:
        return None
    return (
        f"A first fit learns more from {_FIRST_LABELS} random texts than from the least confident. "
        f"To queue those, stop and add review_rate=0,audit_rate={rate} to --model-args."
    )


def forced_review(prediction: Prediction, method: str | None) -> str | None:
    """Why a person must see this whatever its confidence, when `method` is the one that routes."""
    if not prediction.label:
        return NO_ANSWER
    if prediction.label in (prediction.always_review or ()):
        return ALWAYS_REVIEW
    # Where no method routes, the lines are another classifier's and have no evidence.
    answered_by = prediction.method if prediction.evidence else None
    return None if answered_by == method else NOT_COMPARABLE


class Ranking:
    """Finds the cutoff below which the least confident of each task lie. 16 bytes a document."""

    def __init__(self, predictions: Iterable[Prediction]) -> None:
        self._ranks: defaultdict[str, array[float]] = defaultdict(lambda: array("d"))
        for prediction in predictions:
            if prediction.label:
                self._ranks[prediction.task].extend(_rank(prediction))

    def cutoff(self, task: str, review_rate: float) -> Cutoff:
        ranks = np.array(self._ranks[task]).reshape(-1, 2)
        reviewed = math.ceil(round(review_rate * len(ranks), 9))
        if reviewed == len(ranks):
            return math.inf, 0.0
        confidence, tie = ranks[np.lexsort(ranks.T[::-1])[reviewed]].tolist()
        return confidence, tie


def routed(
    prediction: Prediction, method: str | None, cutoff: Cutoff, audit_rate: float
) -> Prediction:
    """A copy with its `route`, `reason`, `audit` and `review_probability`."""
    reason = forced_review(prediction, method)
    if reason is None and _rank(prediction) < cutoff:
        reason = LOW_CONFIDENCE
    # The task and id alone decide, so every run and process audits the same documents.
    audit = keyed_random("audit", prediction.task, prediction.id) < audit_rate
    route = {
        "route": "review" if reason or audit else "accept",
        "reason": reason or (AUDIT if audit else None),
        "audit": audit,
        "review_probability": 1.0 if reason else audit_rate,
    }
    return prediction.model_copy(update=route)


def _rank(prediction: Prediction) -> Cutoff:
    return prediction.confidence, keyed_random("tie", prediction.task, prediction.id)
