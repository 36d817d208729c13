"""Two-class logistic regressions. scikit-learn's has one penalty for all coefficients, and pulls
them toward 0 only. The tests hold these to its results where it applies."""

import numpy as np
from scipy import optimize, special

from harness_plugin.core.arrays import Bools, Floats
from harness_plugin.methods._shared.base import check_converged

# Probabilities stay this far from 0 and 1, so that their log-odds are finite.
_EDGE = 1e-6
# A solver is done when no gradient is larger than this, for each unit of the documents' weight.
_TOLERANCE = 1e-4
_MAX_STEPS = 3000
# Just enough to keep an intercept finite where all the outcomes are alike.
INTERCEPT_PENALTY = 0.05
# How many standard errors a spread must measure to be told from none.
_STANDARD_ERRORS = 2.5


def logit(probability: Floats) -> Floats:
    return special.logit(np.clip(probability, _EDGE, 1 - _EDGE))


def log_loss(scores: Floats, outcome: Bools) -> Floats:
    return np.logaddexp(0, np.where(outcome, -scores, scores))


def ridge(x: Floats, outcome: Bools, weights: Floats, *, penalty: Floats, prior: Floats) -> Floats:
    """Minimise Σ weight · log loss + ½ Σ penalty · (coefficient − prior)²."""

    def gradient(coefficients: Floats) -> Floats:
        errors = weights * (special.expit(x @ coefficients) - outcome)
        return x.T @ errors + penalty * (coefficients - prior)

    def hessian(coefficients: Floats) -> Floats:
        p = special.expit(x @ coefficients)
        return (x.T * (weights * p * (1 - p))) @ x + np.diag(penalty)

    found = optimize.root(gradient, np.zeros(len(prior)), jac=hessian)
    check_converged(np.abs(found.fun).max() < _TOLERANCE * weights.sum())
    return found.x


def intercept(log_odds: Floats, outcome: Bools, weights: Floats) -> float:
    """What to add to `log_odds` so that they are right on average."""

    def gradient(shift: float) -> float:
        return weights @ (special.expit(log_odds + shift) - outcome) + INTERCEPT_PENALTY * shift

    bound = weights.sum() / INTERCEPT_PENALTY
    return optimize.brentq(gradient, -bound, bound)


def least_spread(outcome: Bools, weights: Floats) -> float:
    """Log-odds that vary less than this cannot be told from a constant with so few labels.

    A constant confidence cannot route, and across folds it would rank by the folds' base rates,
    which lean the wrong way. A method that found nothing keeps the softmax's ranking instead.
    """
    information = (weights @ outcome) * (weights @ ~outcome) / weights.sum()
    return float(min(1, _STANDARD_ERRORS / np.sqrt(information + 1e-12)))


def elastic_nets(x: Floats, outcome: Bools, weights: Floats, *, l1: Floats, l2: Floats) -> Floats:
    """Minimise Σ weight · log loss + Σ l1 · |c| + ½ Σ l2 · c² for many models at once, by FISTA.

    `x` is (documents, features), `weights` (documents, models); the penalties and the result are
    (features, models). `benchmarks.solvers` shows how much longer scikit-learn takes.
    """
    weights, l1, l2 = (array.astype(x.dtype) for array in (weights, l1, l2))
    # σ(z) − y = (tanh(z/2) + sign) / 2, and tanh is several times faster.
    sign = np.where(outcome, -1, 1).astype(x.dtype)[:, None]
    # The log loss curves by at most ¼; the rest allows for the estimate of the eigenvalue.
    rate = 1 / (0.27 * _largest_eigenvalues(x, weights))
    coefficients = ahead = np.zeros_like(l1)
    age = np.zeros_like(rate)
    for _ in range(_MAX_STEPS):
        gradient = x.T @ (weights * (np.tanh(x @ (ahead / 2)) + sign)) / 2
        moved = ahead - rate * gradient
        moved = np.sign(moved) * np.maximum(np.abs(moved) - rate * l1, 0) / (1 + rate * l2)
        if done := np.abs((moved - ahead) / rate).max() < _TOLERANCE * weights.sum(axis=0).max():
            break
        # Momentum starts again wherever it points uphill.
        age = np.where(((ahead - moved) * (moved - coefficients)).sum(axis=0) > 0, 0, age + 1)
        coefficients, ahead = moved, moved + age / (age + 3) * (moved - coefficients)
    check_converged(done)
    return moved


def _largest_eigenvalues(x: Floats, weights: Floats) -> Floats:
    """Of xᵀ·diag(weights)·x for each model, by power iteration."""
    vectors = np.random.default_rng(0).normal(size=(x.shape[1], weights.shape[1])).astype(x.dtype)
    for _ in range(15):
        vectors = x.T @ (weights * (x @ (vectors / np.linalg.norm(vectors, axis=0))))
    return np.linalg.norm(vectors, axis=0)
