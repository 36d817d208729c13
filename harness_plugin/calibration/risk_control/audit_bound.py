"""An upper bound on the losses that nobody saw, from those that random audits found.

Each proposed text is audited with a known probability π, by a coin that is flipped after the
proposal. For a stake λ, a gambler's wealth is multiplied at each loss of size w by

    e^(λw)                       if it is not audited,
    (1 − (1 − π) e^(λw)) / π     if it is.

That has the mean 1 whatever the texts are. So by Ville's inequality, the chance that the wealth
ever reaches 1/δ is at most δ, and the unseen losses U stay below the sum at which it would. The
wealth is spread over many stakes, since the best one falls as the losses grow. With one π, this is
the mixture of the likelihood ratios (p/π)^X ((1 − p)/(1 − π))^U of X audited losses.
"""

import numpy as np
from numpy.typing import ArrayLike

from harness_plugin.core.arrays import Floats

STAKES = 0.66 * 1.3 ** -np.arange(34.0)
"""Stored proofs rest on these and on `log_prior`, so neither may change."""
_NEWTON_STEPS = 4
_RUINED = 1e6
"""In place of an infinite cost, so that no audit at all costs 0 and not NaN."""


def best_stake(unseen: float, rate: float, delta: float) -> float:
    """About the stake that gives the tightest bound near this many unseen losses."""
    stake = np.sqrt(2 * np.log(1 / delta) * rate / max(unseen, 1))
    return float(1 / np.hypot(1 / stake, 1.2 / -np.log1p(-rate)))


def log_prior(stake: float, *, growing: bool) -> Floats:
    """How the wealth is spread at first: near `stake`, and over the smaller ones that more texts
    would need. It is chosen before the first coin, and a poor choice only loosens the bound."""
    below = np.log(stake / STAKES)
    near = np.exp(-0.5 * (below / 0.3) ** 2) + 1e-12
    later = np.where(below > 0, (1 + np.abs(below) / 3) ** -2, np.exp(2 * below)) + 1e-12
    share = 0.9 if growing else 0.15
    return np.log((1 - share) * near / near.sum() + share * later / later.sum())


def is_affordable(rate: ArrayLike) -> np.ndarray:
    """(..., stakes): a larger stake would be lost more than whole at an audit, and is given up."""
    return (1 - np.asarray(rate)[..., None]) * np.exp(STAKES) < 1


def audit_cost(rate: ArrayLike, size: float = 1) -> Floats:
    """(..., stakes): by how much an audited loss lowers the logarithm of the wealth."""
    rate = np.asarray(rate, np.float64)[..., None]
    factor = (1 - (1 - rate) * np.exp(STAKES * size)) / rate
    return np.where(factor > 0, -np.log(np.maximum(factor, 1e-300)), _RUINED)


def rules_out(unseen: ArrayLike, log_wealth: Floats, delta: float) -> np.ndarray:
    """Whether so many unseen losses are ruled out. `log_wealth` is (..., stakes): the prior, less
    the cost of every audited loss."""
    logs = log_wealth + np.asarray(unseen)[..., None] * STAKES
    return np.exp(np.minimum(logs, 50)).sum(axis=-1) >= 1 / delta


def upper_bound(log_wealth: Floats, delta: float) -> Floats:
    """The fewest unseen losses that are ruled out."""
    level = np.log(1 / delta)
    # The logarithm of the wealth is convex, so Newton's steps from above never pass the root.
    unseen = ((level - log_wealth) / STAKES).min(axis=-1)
    for _ in range(_NEWTON_STEPS):
        parts = np.exp(log_wealth + unseen[..., None] * STAKES)
        total = parts.sum(axis=-1)
        unseen = unseen - (np.log(total) - level) * total / (parts @ STAKES)
    return unseen
