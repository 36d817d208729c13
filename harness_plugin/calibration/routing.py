"""Which predictions go to a person."""

import math
from array import array
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from harness_plugin.calibration.calibrator import Fit
from harness_plugin.calibration.rules import Rule, chance_of
from harness_plugin.calibration.sampling import audit_draw, side_draw, text_digest
from harness_plugin.core.keyed_random import keyed_random
from harness_plugin.core.records import Prediction
from harness_plugin.core.settings import Settings

NO_ANSWER = "no answer"
ALWAYS_REVIEW = "always review"
NOT_COMPARABLE = "missing evidence"
LOW_CONFIDENCE = "low confidence"
POSSIBLE_MISS = "possible miss"
UNREADABLE = "unreadable"
NOT_READ_WHOLE = "not read whole"
AUDIT = "audit"

_FALLBACKS = ("trajectory", "calidist", "temperature", "softmax", "verbalized")
_FIRST_LABELS = 250
"""With fewer texts than this, there is little to choose among."""

Cutoff = tuple[float, float]
"""A confidence, and a draw that breaks ties. What ranks below it is reviewed."""


def routing_method(available: Collection[str], named: str | None) -> str | None:
    """`fused` where it is fitted, else the method that the task names, else the best at hand."""
    return next((x for x in ("fused", named, *_FALLBACKS, *available) if x in available), None)


def first_round_advice(settings: Settings, texts: int) -> str | None:
    """For unlabelled texts: point to `learn`, unless there is a fit or a chosen rate."""
    chosen = settings.model_fields_set & {"review_rate", "audit_rate"}
    if settings.calibrator or chosen or settings.queue == "off" or texts < _FIRST_LABELS:
        return None
    return (
        "Run `secondlook learn` before the review begins: it puts first the texts that teach most."
    )


def forced_review(prediction: Prediction, method: str | None) -> str | None:
    """Why a person must see this whatever its confidence, when `method` is the one that routes."""
    evidence = prediction.evidence
    if evidence and evidence.unreadable:
        return UNREADABLE
    if not prediction.label:
        return NO_ANSWER
    if prediction.label in (prediction.always_review or ()):
        return ALWAYS_REVIEW
    if evidence and evidence.shortened:
        return NOT_READ_WHOLE
    if method is None:  # The lines are another classifier's, and route by their own confidence.
        return NOT_COMPARABLE if evidence else None
    answered = prediction.method == method and (evidence or prediction.probs)
    return None if answered else NOT_COMPARABLE


def review_reason(prediction: Prediction, method: str | None, rule: Rule) -> str | None:
    """Why routing alone sends this to a person, or None where it accepts it."""
    if reason := forced_review(prediction, method):
        return reason
    if prediction.confidence < rule.threshold:
        return LOW_CONFIDENCE
    for label, cutoff in rule.cutoffs.items():
        if label != prediction.label and chance_of(prediction, label) > cutoff:
            return POSSIBLE_MISS
    return None


class Ranking:
    """Finds the cutoff below which the least confident of each task lie. 16 bytes a document."""

    def __init__(self, predictions: Iterable[Prediction]) -> None:
        self._ranks: defaultdict[str, array[float]] = defaultdict(_no_ranks)
        for prediction in predictions:
            if prediction.label:
                self._ranks[prediction.task].extend(_rank(prediction))

    def extend(self, later: "Ranking") -> None:
        for task, ranks in later._ranks.items():
            self._ranks[task].extend(ranks)

    def cutoff(self, task: str, review_rate: float) -> Cutoff:
        ranks = np.array(self._ranks[task]).reshape(-1, 2)
        reviewed = math.ceil(round(review_rate * len(ranks), 9))
        if reviewed == len(ranks):
            return math.inf, 0.0
        confidence, tie = ranks[np.lexsort(ranks.T[::-1])[reviewed]].tolist()
        return confidence, tie


class Router:
    """Routes one task's predictions, by a rule or else by a cutoff from their ranking."""

    def __init__(
        self, method: str | None, by: Rule | Cutoff, fit: Fit | None, *, own_run: bool
    ) -> None:
        """`own_run` is whether the predictions include texts that taught the fit."""
        self._method, self._fit = method, fit
        self._rule = by if isinstance(by, Rule) else Rule()
        self._cutoff = None if isinstance(by, Rule) else by
        self._taught = fit.taught_digests() if fit else set()
        self._reserved = (own_run and fit and fit.reserved) or (0, 1)

    def route(self, prediction: Prediction, audit_rate: float) -> dict[str, Any]:
        """The fields of a line that say where it goes, and why."""
        reason, fit = review_reason(prediction, self._method, self._rule), self._fit
        if reason is None and self._cutoff and _rank(prediction) < self._cutoff:
            reason = LOW_CONFIDENCE
        draw = audit_draw(prediction.task, prediction.id)
        audit = draw < audit_rate
        guarantee = fit and fit.guarantee
        held_out = None
        if fit is None or fit.taught is not None:
            side, (least_side, most_draw) = side_draw(prediction.text), self._reserved
            fair = side >= least_side and draw < most_draw
            held_out = fair and text_digest(side) not in self._taught
        return {
            "route": "review" if reason or audit else "accept",
            "reason": reason or (AUDIT if audit else None),
            "audit": audit,
            "review_probability": 1.0 if reason else audit_rate,
            "calibrator": fit and fit.digest,
            "promised": bool(guarantee and guarantee.covers(prediction.always_review)),
            "would_accept": reason is None,
            "held_out": held_out,
            "sample_rate": audit_rate,
        }


def _no_ranks() -> "array[float]":
    return array("d")


def _rank(prediction: Prediction) -> Cutoff:
    return prediction.confidence, keyed_random("tie", prediction.task, prediction.id)
