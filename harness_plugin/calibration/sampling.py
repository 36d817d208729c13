"""How each gold label came to exist, and so how many documents it stands for."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from harness_plugin.core.arrays import Floats
from harness_plugin.core.records import Prediction

MAX_WEIGHT = 2
"""In fitting. Review depends on the evidence alone, so a label says the same about its text however
it was sampled, and weights mostly add noise: on validation data a cap of 10 cost accuracy."""


def from_queue(prediction: Prediction) -> bool:
    """Whether its gold is a verdict from `secondlook export`."""
    return bool(prediction.gold and (prediction.model_extra or {}).get("decided_by"))


@dataclass
class Coverage:
    """Which of one task's lines in one file have gold labels."""

    unlabelled: int = 0
    unrouted: int = 0
    """Labelled, although routing did not ask for it."""
    queued: int = 0
    """Labelled by the queue's moderators."""

    def add(self, prediction: Prediction) -> None:
        if from_queue(prediction):
            self.queued += 1
        elif not prediction.gold:
            self.unlabelled += 1
        elif prediction.route != "review":
            self.unrouted += 1

    @property
    def complete(self) -> bool:
        """A fully labelled file, as opposed to an export, in which every line has a label too."""
        return self.unrouted > 0 and not self.unlabelled and not self.queued

    @property
    def reviewed_only(self) -> bool:
        """Whether the accepted lines are missing."""
        return not self.unlabelled and not self.unrouted

    def sampling(self, prediction: Prediction) -> tuple[float, bool]:
        """A label's weight, and whether it is part of a uniform sample."""
        if self.complete:
            return 1, True
        if self.unrouted and not from_queue(prediction):
            return 1, False  # Someone chose which lines to label, and we cannot know how.
        return 1 / (prediction.review_probability or 1), bool(prediction.audit)


def label_weights(predictions: Sequence[Prediction]) -> list[float]:
    """For the lines of one file: the inverse of each label's probability of existing, uncapped.
    A line without a label has 1."""
    coverage: defaultdict[str, Coverage] = defaultdict(Coverage)
    for prediction in predictions:
        coverage[prediction.task].add(prediction)
    return [coverage[p.task].sampling(p)[0] if p.gold else 1 for p in predictions]


def capped(weights: Floats) -> Floats:
    return np.minimum(weights, MAX_WEIGHT * weights.min(initial=np.inf))
