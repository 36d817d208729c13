"""Which predictions go to a person."""

import math
from array import array
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from harness_plugin.calibration.calibrator import Fit
from harness_plugin.calibration.rules import Rule, chance_of
from harness_plugin.calibration.sampling import audit_draw, side_draw, text_digest
from harness_plugin.core.keyed_random import keyed_random
from harness_plugin.core.languages import ENGLISH
from harness_plugin.core.records import Prediction
from review_queue.contract.routes import Reason, Route, answered_labels

_FALLBACKS = ("trajectory", "calidist", "temperature", "softmax", "verbalized")

Cutoff = tuple[float, float]
"""A confidence, and a draw that breaks ties. What ranks below it is reviewed."""


def routing_method(available: Collection[str], named: str | None) -> str | None:
    """`fused` where it is fitted, else the method that the task names, else the best at hand."""
    return next((x for x in ("fused", named, *_FALLBACKS, *available) if x in available), None)


def forced_review(prediction: Prediction, method: str | None) -> Reason | None:
    """Why a person must see this whatever its confidence, when `method` is the one that routes."""
    evidence = prediction.evidence
    if evidence and evidence.unreadable:
        return Reason.UNREADABLE
    if not prediction.label:
        return Reason.NO_ANSWER
    if evidence and evidence.guess and prediction.method != "fused":
        return Reason.NEEDS_LABELS
    answers = answered_labels(prediction.label, prediction.scores)
    if any(label in answers for label in prediction.always_review or ()):
        return Reason.ALWAYS_REVIEW
    if evidence and evidence.shortened:
        return Reason.NOT_READ_WHOLE
    if evidence and evidence.suspect:
        return Reason(evidence.suspect)
    if evidence and evidence.written_in:
        own = prediction.methods.get(prediction.method or "")
        listed = any(x in evidence.written_in for x in prediction.languages or [ENGLISH])
        if not (listed or (own and own.knows_language)):
            return Reason.OTHER_LANGUAGE
    if method is None:  # The lines are another classifier's, and route by their own confidence.
        return Reason.MISSING_EVIDENCE if evidence else None
    answered = prediction.method == method and (
        evidence or prediction.probs or prediction.given_scores
    )
    return None if answered else Reason.MISSING_EVIDENCE


def review_reason(prediction: Prediction, method: str | None, rule: Rule) -> Reason | None:
    """Why routing alone sends this to a person, or None where it accepts it."""
    if reason := forced_review(prediction, method):
        return reason
    if prediction.confidence < rule.threshold:
        return Reason.LOW_CONFIDENCE
    if prediction.confidence < rule.floors.get(prediction.label, 0):
        return Reason.POSSIBLE_MISS
    answered = answered_labels(prediction.label, prediction.scores)
    for label, cutoff in rule.cutoffs.items():
        if label not in answered and chance_of(prediction, label) > cutoff:
            return Reason.POSSIBLE_MISS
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


@dataclass(frozen=True, kw_only=True)
class Policy:
    """How one task's predictions are routed."""

    method: str | None
    rule: Rule = field(default_factory=Rule)
    cutoff: Cutoff | None = None
    """Where there is no rule, and the least confident share is reviewed."""
    fit: Fit | None = None
    own_run: bool = False
    """Whether the predictions include texts that taught the fit."""

    def held_out(self, prediction: Prediction) -> bool | None:
        if self.fit and self.fit.taught is None:
            return None
        least_side, most_draw = (self.own_run and self.fit and self.fit.reserved) or (0, 1)
        side, draw = side_draw(prediction.text), audit_draw(prediction.task, prediction.id)
        return side >= least_side and draw < most_draw and text_digest(side) not in self._taught

    @cached_property
    def _taught(self) -> set[str]:
        return self.fit.taught_digests() if self.fit else set()


def route(prediction: Prediction, policy: Policy, audit_rate: float) -> Route:
    """Where a prediction goes, and why. Files, the worker and `learn` all ask here."""
    doubt, fit = review_reason(prediction, policy.method, policy.rule), policy.fit
    if doubt is None and policy.cutoff and _rank(prediction) < policy.cutoff:
        doubt = Reason.LOW_CONFIDENCE
    return Route.decided(
        label=prediction.label,
        confidence=prediction.confidence,
        method=prediction.method,
        scores=prediction.scores,
        doubt=doubt,
        audit=audit_draw(prediction.task, prediction.id) < audit_rate,
        sample_rate=audit_rate,
        calibrator=fit.digest if fit else None,
        promised=bool(fit and fit.guarantee and fit.guarantee.covers(prediction.always_review)),
        held_out=policy.held_out(prediction),
    )


def _no_ranks() -> "array[float]":
    return array("d")


def _rank(prediction: Prediction) -> Cutoff:
    return prediction.confidence, keyed_random("tie", prediction.task, prediction.id)
