"""CaliDist (arXiv 2606.05799): trust an answer less when misleading hints unsettle it.

With (y₀, c₀) the first answer and its confidence, and (y_j, c_j) those under hint j:

    μ = mean_j([y_j ≠ y₀] · c_j)        δ = |c₀ − mean_j c_j|
    λ = (1 − μ) / (δ + 1e-10), scaled to run from 0 to 10 over the fitting set
    confidence = c₀ / (1 + exp(−β (λ − α)))
"""

from collections.abc import Collection
from typing import Literal, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator
from scipy.special import expit

from harness_plugin.core.arrays import Bools, Floats, Ints
from harness_plugin.core.batch import Batch, by_document, first_answer
from harness_plugin.core.records import Evidence, Stated
from harness_plugin.methods import Answers, Method, Training

# Points along each side of the grid on which α and β are sought.
_GRID = 100
_POWERS = (1, 0.7, 0.5, 0.35, 0.2)
# A model whose mean confidence is this far above its accuracy needs no power below 1.
_OVERCONFIDENCE = 0.02


def instability(evidence: Evidence) -> tuple[float, float] | None:
    """(μ, δ), or None where there were no hints."""
    first, hinted = first_answer(evidence), evidence.distracted
    if first is None or not hinted:
        return None
    mu = sum(x.confidence for x in hinted if x.answer != first.answer) / len(hinted)
    delta = abs(first.confidence - sum(x.confidence for x in hinted) / len(hinted))
    return mu, delta


@by_document
def instabilities(batch: Batch) -> Floats:
    """(documents, 2): `instability`, or NaN."""
    return np.array([instability(evidence) or (np.nan, np.nan) for evidence in batch.evidence])


def raw_stability(batch: Batch) -> Floats:
    """λ before it is scaled."""
    mu, delta = instabilities(batch).T
    return (1 - mu) / (delta + 1e-10)


class CaliDist(Method):
    lacking = "no distractors were asked"
    needs_gold = needs_mistakes = True

    scale: Literal["robust", "minmax"]
    knots: list[float] = Field(min_length=1)
    levels: list[float]
    """λ is `levels` at `knots`, and linear in between. The paper's min-max has two knots; with
    quantiles as knots λ is a rank, which one δ near zero cannot flatten."""
    alpha: float
    beta: float
    power: PositiveFloat = 1
    """c₀ is raised to this first. The paper's formula can only lower a confidence, so on the
    robust scale an underconfident model gets a power below 1."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.knots) != len(self.levels):
            raise ValueError("knots and levels differ in number")
        return self

    @classmethod
    def applies(cls, fields: Collection[str]) -> bool:
        return "distracted" in fields and ("loglikelihoods" in fields or "stated" in fields)

    @classmethod
    def fit(cls, training: Training) -> Self:
        """Find the α and β with the lowest Brier score, on a grid."""
        batch, robust = training.batch, training.calidist_scale == "robust"
        choice, c0 = _first_answers(batch)
        right, raw = batch.right(choice), raw_stability(batch)
        shares = np.linspace(0, 1, 21 if robust else 2)
        knots, tied = np.unique(np.quantile(raw, shares), return_inverse=True)
        levels = 10 * np.bincount(tied, shares) / np.bincount(tied)
        stability = np.interp(raw, knots, levels)

        if robust:
            # α is free: β·(5 − α), the log-odds at the median, takes every value that matters.
            betas = np.geomspace(0.01, 5, 40)[:, None]
            alphas = 5 - np.linspace(-6, 10, _GRID) / betas
        else:
            betas = np.linspace(0.1, 5, _GRID)[:, None]
            alphas = np.tile(np.linspace(-5, 5, _GRID), (_GRID, 1))
        weights = training.weights
        overconfident = np.average(c0 - right, weights=weights) > _OVERCONFIDENCE
        powers = _POWERS if robust and not overconfident else (1,)
        brier = np.array(
            [_brier_scores(c0**x, right, stability, weights, alphas, betas) for x in powers]
        )
        power, row, column = np.unravel_index(brier.argmin(), brier.shape)
        return cls(
            scale=training.calidist_scale,
            knots=knots.tolist(),
            levels=levels.tolist(),
            alpha=alphas[row, column],
            beta=betas[row, 0],
            power=powers[power],
        )

    def stability(self, batch: Batch) -> Floats:
        """λ."""
        return np.interp(raw_stability(batch), self.knots, self.levels)

    def answer(self, batch: Batch) -> Answers:
        choice, c0 = _first_answers(batch)
        trust = expit(self.beta * (self.stability(batch) - self.alpha))
        return Answers(choice, c0**self.power * trust)


def _brier_scores(
    c0: Floats, right: Bools, stability: Floats, weights: Floats, alphas: Floats, betas: Floats
) -> Floats:
    """At each point of the grid, one row of it at a time, with σ(z) = (1 + tanh(z/2)) / 2."""
    half, miss, stability = (x.astype(np.float32) for x in (c0 / 2, c0 / 2 - right, stability))
    scores = np.empty(alphas.shape)
    for row, beta in enumerate(betas[:, 0].tolist()):
        z = beta * (stability - alphas[row, :, None].astype(np.float32))
        scores[row] = (half * np.tanh(z / 2) + miss) ** 2 @ weights
    return scores


def _first_answers(batch: Batch) -> tuple[Ints, Floats]:
    columns, confidences = _first_answer_table(batch).T
    return columns.astype(int), confidences


@by_document
def _first_answer_table(batch: Batch) -> Floats:
    first = [first_answer(x) or Stated(answer=0, confidence=0) for x in batch.evidence]
    columns = batch.column_of(x.answer for x in first)
    return np.column_stack([columns, [x.confidence for x in first]])
