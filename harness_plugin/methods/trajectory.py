"""The trajectory probe (Eusebi et al., arXiv 2605.22864).

A class-balanced elastic-net logistic regression predicts that the softmax's answer is wrong, from
the features of every layer, the MSP, and each feature × MSP. Balanced training ranks well but is
not calibrated, so a second regression, on held-out scores, maps the score to a probability.
"""

from typing import Self

import numpy as np
from pydantic import model_validator
from scipy.special import expit

from harness_plugin.core.arrays import Bools, Floats
from harness_plugin.core.batch import Batch
from harness_plugin.core.packed_arrays import Single
from harness_plugin.core.trajectory_features import FEATURES
from harness_plugin.methods import FOLDS, Answers, Method, Training
from harness_plugin.methods._shared.base import check_shape
from harness_plugin.methods._solvers import logistic

# In standard deviations of the gradient of a feature that is pure noise.
_PENALTIES = np.array([8, 3, 1.5, 0.6])
# In standard deviations. One odd feature must not decide a score.
_CLIP = 4


class Trajectory(Method):
    needs = ("loglikelihoods", "features")
    lacking = "the evidence has no trajectory features"
    needs_gold = needs_mistakes = True

    centre: Single
    spread: Single
    """(layers × 11 + 1,) to standardise the features, and last the MSP's log-odds."""
    coefficients: Single
    """For the features, each feature × MSP, the MSP and a constant, in this order."""
    slope: float
    intercept: float
    """The log-odds of an error are slope · score + intercept."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        size = self.centre.size
        shapes = (self.centre.shape, self.spread.shape, self.coefficients.shape)
        if shapes != ((size,), (size,), (2 * size,)) or (self.spread <= 0).any():
            raise ValueError("its arrays do not fit together")
        return self

    @classmethod
    def fit(cls, training: Training) -> "Trajectory":
        return training.cached(fit_probe)[0]

    def score(self, batch: Batch) -> Floats:
        return self._design(batch) @ self.coefficients.astype(np.float64)

    def answer(self, batch: Batch) -> Answers:
        error = self.slope * self.score(batch) + self.intercept
        return Answers(batch.log_probs.argmax(axis=1), expit(-error))

    def contributions(self, batch: Batch) -> Floats:
        """(documents, layers, 11): what each feature adds to the log-odds of an error."""
        terms = (self._design(batch) * self.coefficients)[:, :-2] * self.slope
        return terms.reshape(len(batch), 2, -1, len(FEATURES)).sum(axis=1)

    def effects(self) -> Floats:
        """(layers, 11): log-odds of an error per standard deviation, at the mean MSP."""
        return self.slope * self.coefficients[: self.centre.size - 1].reshape(-1, len(FEATURES))

    def _design(self, batch: Batch) -> Floats:
        inputs = _inputs(batch)
        check_shape("trajectory features", inputs.shape[1] - 1, self.centre.size - 1)
        return _design(inputs, self.centre, self.spread)


def fit_probe(training: Training) -> tuple[Trajectory, Floats]:
    """The probe, and each document's score from a probe that did not see it."""
    batch, weights = training.batch, training.weights
    wrong = ~batch.right(batch.log_probs.argmax(axis=1))
    inputs = _inputs(batch)
    centre = inputs.mean(axis=0, dtype=np.float64).astype(np.float32)
    # Features are stored in half precision: less spread than this is rounding.
    spread = np.maximum(inputs.std(axis=0), 2e-3 * np.abs(centre) + 1e-5)
    x = _design(inputs, centre, spread)

    # Column f leaves out fold f, and the last column none.
    seen = weights[:, None] * (training.folds()[:, None] != np.arange(FOLDS + 1))
    balanced = _balance(seen, wrong)
    noise = np.sqrt((balanced[:, -1] ** 2).sum()) / 2
    l1 = np.tile(np.repeat(_PENALTIES * noise, FOLDS + 1), (x.shape[1], 1))
    l1[-2:] = 0  # With every feature penalised away, the probe is still as good as the MSP.
    fits = logistic.elastic_nets(
        x, wrong, np.tile(balanced, len(_PENALTIES)), l1=l1, l2=4 * l1 + noise**2
    )
    scores = (x @ fits).reshape(len(x), len(_PENALTIES), FOLDS + 1)
    held_out = scores[np.arange(len(x)), :, training.folds()].astype(np.float64)
    best = int((balanced[:, -1] @ logistic.log_loss(held_out, wrong[:, None])).argmin())

    score, coefficients = held_out[:, best], fits[:, best * (FOLDS + 1) + FOLDS]
    mapping = np.column_stack([score, np.ones(len(x))])
    penalty = np.array([1, logistic.INTERCEPT_PENALTY])
    slope, _ = logistic.ridge(mapping, wrong, weights, penalty=penalty, prior=np.array([1.0, 0]))
    least = logistic.least_spread(wrong, weights)
    if slope * (x @ coefficients).std() < least:
        coefficients = np.zeros_like(coefficients)
        coefficients[-2], score, slope = -1, -x[:, -2].astype(np.float64), least
    probe = Trajectory(
        centre=centre,
        spread=spread,
        coefficients=coefficients,
        slope=slope,
        intercept=logistic.intercept(slope * score, wrong, weights),
    )
    return probe, score


def _balance(weights: Floats, wrong: Bools) -> Floats:
    """Scale each column so that right and wrong answers both weigh ½."""
    totals = np.where(wrong[:, None], wrong @ weights, ~wrong @ weights)
    return weights / np.maximum(2 * totals, 1e-9)


def _inputs(batch: Batch) -> Floats:
    msp = logistic.logit(np.exp(batch.log_probs.max(axis=1))).astype(np.float32)
    return np.column_stack([batch.stack("features").reshape(len(batch), -1), msp])


def _design(inputs: Floats, centre: Floats, spread: Floats) -> Floats:
    """Overwrites `inputs`, to spare memory."""
    inputs -= centre
    inputs /= spread
    np.clip(inputs, -_CLIP, _CLIP, out=inputs)
    features, msp = inputs[:, :-1], inputs[:, -1:]
    design = np.hstack([features, features, msp, np.ones_like(msp)])
    design[:, features.shape[1] : -2] *= msp
    return design
