"""The confidence of an answer made of labels with their own scores: that all of them are right.

An answer is the label chosen and every other whose score is likely. The harmless label stands
alone, and is right if no other is. Were the labels independent, the confidence would be a product.
Where one implies another it is the least factor, and where they exclude each other it is lower.
"""

from typing import Self

import numpy as np
from scipy.special import expit

from harness_plugin.core.arrays import Bools, Floats, Ints
from harness_plugin.methods import Parameters, Training
from harness_plugin.methods._solvers import logistic
from review_queue.contract.routes import LIKELY


class Joint(Parameters):
    """On the log-odds of the product. With no weights, the labels are independent."""

    weights: tuple[float, float, float] = (0, 0, 0)
    """How far to go toward the least factor for the harmless label, the same for several labels,
    and a constant for several labels."""

    @classmethod
    def fit(cls, training: Training, held_out: Floats, choice: Ints) -> Self:
        answered = _answered(held_out, choice)
        right = (answered & ~training.batch.gold).sum(axis=1) == 0
        prior, penalty = np.array([1.0, 0, 0, 0]), np.array([1e6, 1, 1, 1])
        x = _design(held_out, choice)
        found = logistic.ridge(x, right, training.weights, penalty=penalty, prior=prior)
        return cls(weights=tuple(found[1:].tolist()))

    def confidence(self, scores: Floats, choice: Ints) -> Floats:
        """`scores` is (documents, width), with NaN for the harmless label."""
        return expit(_design(scores, choice) @ np.array([1, *self.weights]))


def _answered(scores: Floats, choice: Ints) -> Bools:
    chosen = choice[:, None] == np.arange(scores.shape[1])
    return chosen | ((scores >= LIKELY) & ~_is_harmless(scores, choice)[:, None])


def _is_harmless(scores: Floats, choice: Ints) -> Bools:
    return np.isnan(scores[np.arange(len(scores)), choice])


def _design(scores: Floats, choice: Ints) -> Floats:
    harmless, answered = _is_harmless(scores, choice), _answered(scores, choice)
    factors = np.where(harmless[:, None], 1 - scores, np.where(answered, scores, 1))
    product = logistic.logit(np.nanprod(factors, axis=1))
    gap = logistic.logit(np.nanmin(factors, axis=1)) - product
    several = answered.sum(axis=1) > 1
    return np.column_stack([product, gap * harmless, gap * several, several])
