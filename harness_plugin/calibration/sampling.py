"""How each gold label came to exist, and so how many documents it stands for."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from harness_plugin.core.arrays import Floats
from harness_plugin.core.keyed_random import keyed_random
from harness_plugin.core.records import Prediction

MAX_WEIGHT = 2
"""In fitting. Review depends on the evidence alone, so a label says the same about its text however
it was sampled, and weights mostly add noise: on validation data a cap of 10 cost accuracy."""

TEACHING_SHARE = 0.3
"""Of the texts that could test a limit, the share that teaches instead. A proof takes several
times the labels that a fit does."""


def audit_draw(task: str, id_: str) -> float:
    """A document is in the uniform sample where this is below the rate. The task and id alone
    decide, so every run audits the same documents, and a larger sample holds each smaller one."""
    return keyed_random("audit", task, id_)


def side_draw(text: str) -> float:
    """A text teaches where this is below `TEACHING_SHARE`. Its copies go with it."""
    return keyed_random("side", text)


def text_digest(side: float) -> str:
    """Of a `side_draw`, eight hexadecimal digits: enough to tell texts apart, and no more."""
    return f"{int(side * 2**32):08x}"


def text_digests(texts: Iterable[str]) -> str:
    return "".join(sorted({text_digest(side_draw(text)) for text in texts}))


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
        return 1 / chance_of_review(prediction), bool(prediction.audit)


def chance_of_review(prediction: Prediction) -> float:
    """Over all rounds: a text that was audited at one rate would have been at any higher one."""
    if prediction.would_accept is False or (prediction.would_accept and not prediction.audit):
        return 1  # Routing wants it now, or it was chosen.
    chance = prediction.review_probability or 1
    return max(chance, prediction.sample_rate or 0)


def capped(weights: Floats) -> Floats:
    return np.minimum(weights, MAX_WEIGHT * weights.min(initial=np.inf))
