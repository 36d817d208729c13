"""What a client of another service's protocol is told about a text: a flag, and scores."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from review_queue.api.categories import Categories
from review_queue.contract.routes import Reason, Route, answered_labels

_HIGHEST_PASS, _LOWEST_FLAG = 0.49, 0.91
"""Clients compare a score with a threshold from 0.5 to 0.9. Each must agree with the flag."""


@dataclass(frozen=True)
class Judgement:
    suspected: Collection[str] = ()
    """The labels for which the text is flagged. It passes if there are none."""
    chances: Mapping[str, float] = field(default_factory=dict)
    """Each harmful label's probability."""
    compete: bool = True
    """Whether the text has only one label, so that the probabilities add up."""

    @classmethod
    def of_verdict(cls, verdict: Collection[str], categories: Categories) -> Self:
        harmful = [label for label in verdict if label != categories.harmless]
        return cls(harmful, dict.fromkeys(harmful, 1.0))

    @classmethod
    def of_prediction(cls, line: Mapping[str, Any], categories: Categories) -> Self:
        route = Route.of(line)
        chances = {x: p for x, p in _chances(line, route).items() if x != categories.harmless}
        suspected: Collection[str]
        if not route.label:
            suspected = categories.of_label.keys()  # nothing has been ruled out
        elif route.label != categories.harmless:
            suspected = answered_labels(route.label, route.scores)
        elif route.would_accept or route.reason == Reason.NO_GUARANTEE:
            suspected = ()  # A task that has no rule yet has only the model's answer to go by.
        else:
            suspected = [max(categories.of_label, key=lambda label: chances.get(label, 0.0))]
        return cls(suspected, chances, compete=not route.scores)

    def flags(self, labels: Collection[str]) -> bool:
        return any(label in self.suspected for label in labels)

    def score(self, labels: Collection[str]) -> float:
        """It rises with the chance that the text has one of the labels."""
        chances = [self.chances.get(label, 0.0) for label in labels]
        chance = min(sum(chances), 1.0) if self.compete else max(chances, default=0.0)
        if self.flags(labels):
            return round(_LOWEST_FLAG + (1 - _LOWEST_FLAG) * chance, 6)
        return round(min(chance, _HIGHEST_PASS), 6)


def _chances(line: Mapping[str, Any], route: Route) -> dict[str, float]:
    if route.scores:
        return route.scores
    if probs := (line.get("methods") or {}).get(route.method, {}).get("probs"):
        return dict(zip(line["labels"], probs, strict=True))
    others = [label for label in line["labels"] if label != route.label]
    return dict.fromkeys(others, (1 - route.confidence) / len(others)) | {
        route.label: route.confidence
    }
