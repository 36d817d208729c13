"""Two-class logistic regressions. Tuning needs dozens of them per fold, so these solve all folds
and penalties together, or take a few Newton steps; the tests hold them to scikit-learn's."""

import numpy as np
from scipy.special import expit

from harness_plugin.core.arrays import Bools, Floats

_EDGE = 1e-6


def logit(probability: Floats) -> Floats:
    clipped = np.clip(probability, _EDGE, 1 - _EDGE)
    return np.log(clipped / (1 - clipped))


def log_loss(scores: Floats, outcome: Bools) -> Floats:
    return np.logaddexp(0, np.where(outcome, -scores, scores))


def ridge(
    x: Floats, outcome: Bools, weights: Floats, penalty: Floats, start: Floats | None = None
) -> Floats:
    """Minimise Σ weight · log loss + ½ Σ penalty · (coefficient − start)²."""
    prior = np.zeros(x.shape[1]) if start is None else start

    def objective(coefficients: Floats) -> float:
        shrinkage = penalty @ (coefficients - prior) ** 2 / 2
        return float(weights @ log_loss(x @ coefficients, outcome) + shrinkage)

    coefficients = prior
    for _ in range(50):
        p = expit(x @ coefficients)
        gradient = x.T @ (weights * (p - outcome)) + penalty * (coefficients - prior)
        hessian = (x.T * (weights * p * (1 - p))) @ x + np.diag(penalty)
        step = np.linalg.solve(hessian, gradient)
        if step @ gradient < 1e-8:
            break
        current = objective(coefficients)
        while objective(coefficients - step) > current:
            step /= 2
        coefficients = coefficients - step
    return coefficients


def intercept(log_odds: Floats, outcome: Bools, weights: Floats) -> float:
    """What to add to `log_odds` so that they are right on average."""
    x = np.column_stack([np.ones(len(outcome)), log_odds])
    return float(ridge(x, outcome, weights, np.array([0.05, 1e12]), np.array([0.0, 1]))[0])


def least_spread(outcome: Bools, weights: Floats) -> float:
    """Log-odds that vary less than this cannot be told from a constant with so few labels.

    A constant confidence cannot route, and across folds it would rank by the folds' base rates,
    which lean the wrong way. A method that found nothing keeps the softmax's ranking instead.
    """
    information = (weights @ outcome) * (weights @ ~outcome) / weights.sum()
    return float(2.5 / np.sqrt(max(information, 2.5**2)))


def elastic_nets(
    x: Floats, outcome: Bools, weights: Floats, l1: Floats, l2: Floats, steps: int = 300
) -> Floats:
    """Minimise Σ weight · log loss + Σ l1 · |c| + ½ Σ l2 · c² for many models at once, by FISTA.

    `x` is (documents, features), `weights` (documents, models); the penalties and the result are
    (features, models).
    """
    weights, l1, l2 = (array.astype(x.dtype) for array in (weights, l1, l2))
    # σ(z) − y = (tanh(z/2) + sign) / 2, and tanh is several times faster.
    sign = np.where(outcome, -1, 1).astype(x.dtype)[:, None]
    rate = 1 / (0.27 * _largest_eigenvalues(x, weights))
    coefficients = ahead = np.zeros_like(l1)
    age = np.zeros_like(rate)
    for _ in range(steps):
        gradient = x.T @ (weights * (np.tanh(x @ (ahead / 2)) + sign)) / 2
        moved = ahead - rate * gradient
        moved = np.sign(moved) * np.maximum(np.abs(moved) - rate * l1, 0) / (1 + rate * l2)
        if np.abs((moved - ahead) / rate).max() < 1e-4 * weights.sum(axis=0).max():
            return moved
        # Momentum starts again wherever it points uphill.
        age = np.where(((ahead - moved) * (moved - coefficients)).sum(axis=0) > 0, 0, age + 1)
        coefficients, ahead = moved, moved + age / (age + 3) * (moved - coefficients)
    return coefficients


def _largest_eigenvalues(x: Floats, weights: Floats) -> Floats:
    """Of xᵀ·diag(weights)·x for each model, by power iteration."""
    vectors = np.random.default_rng(0).normal(size=(x.shape[1], weights.shape[1])).astype(x.dtype)
    for _ in range(15):
        vectors = x.T @ (weights * (x @ (vectors / np.linalg.norm(vectors, axis=0))))
    return np.linalg.norm(vectors, axis=0)
