"""Routing rules: a threshold on the confidence, and a cutoff for each label with a miss limit."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import Field

from harness_plugin.core.arrays import Bools, Floats, Ints
from harness_plugin.core.records import Prediction, Probability
from harness_plugin.methods import Parameters
from review_queue.contract.routes import answered_labels


class Rule(Parameters):
    """Accepts a text that meets the threshold and every cutoff."""

    threshold: Probability = 0
    """The lowest confidence that is accepted."""
    cutoffs: dict[str, Probability] = Field(default_factory=dict)
    """By label, the highest probability of it with which another label is accepted."""
    floors: dict[str, Probability] = Field(default_factory=dict, exclude_if=lambda x: not x)
    """By label, the lowest confidence with which it is accepted."""

    def renamed(self, today: Callable[[str], str]) -> "Rule":
        cutoffs, floors = ({today(x): y for x, y in z.items()} for z in (self.cutoffs, self.floors))
        return Rule(threshold=self.threshold, cutoffs=cutoffs, floors=floors)


def chance_of(prediction: Prediction, label: str) -> float:
    """The probability of a label that did not win. Where the line does not give it, all of the
    doubt is taken to be about that label."""
    if label not in prediction.labels:
        return 0.0
    if prediction.scores and label in prediction.scores:
        return prediction.scores[label]
    probs = prediction.probs
    # Only where our own methods have answered: another tool's `methods` take no part in a test.
    if (prediction.evidence or probs) and prediction.method in prediction.methods:
        probs = prediction.methods[prediction.method].probs
    if probs is None:
        return 1 - prediction.confidence
    return probs[prediction.labels.index(label)]


@dataclass(frozen=True)
class Scores:
    """What rules look at, with one entry for each text."""

    labels: Sequence[str]
    answers: Bools
    """(texts, labels): the labels that accepting a text would make final."""
    confidence: Floats
    forced: Bools
    """Whether a person must see the text, whatever the rule."""
    chances: Mapping[str, Floats]
    """By label, `chance_of` it."""
    calibrated: bool
    """Whether the probabilities were fitted to labels, so that one can plan by them."""

    @classmethod
    def of(
        cls,
        predictions: Sequence[Prediction],
        forced: Sequence[bool],
        *,
        labels: Sequence[str],
        chances_of: Iterable[str],
        calibrated: bool,
    ) -> Self:
        answers = [answered_labels(p.label, p.scores) for p in predictions]
        return cls(
            labels=labels,
            answers=np.array([[x in own for x in labels] for own in answers], bool).reshape(
                len(answers), len(labels)
            ),
            confidence=np.array([p.confidence for p in predictions], np.float64),
            forced=np.array(forced, bool),
            chances={x: np.array([chance_of(p, x) for p in predictions]) for x in chances_of},
            calibrated=calibrated,
        )

    def __len__(self) -> int:
        return len(self.answers)

    def doubt(self, label: str | None) -> Floats:
        """The probability that accepting the text would count against the limit for `label`."""
        if label is None:
            return 1 - self.confidence
        return np.where(self.answers[:, self.labels.index(label)], 0, self.chances[label])

    def first_accepting(self, rules: Sequence[Rule]) -> Ints:
        """For rules that each accept all that the one before does, the first that accepts each
        text, or their number where none does."""
        first = np.searchsorted([-rule.threshold for rule in rules], -self.confidence)
        for label in rules[0].cutoffs:
            cutoffs = [rule.cutoffs[label] for rule in rules]
            first = np.maximum(first, np.searchsorted(cutoffs, self.doubt(label)))
        return np.where(self.forced, len(rules), first)
