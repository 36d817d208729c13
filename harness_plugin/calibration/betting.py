"""Tests by betting, which stay valid however often one looks at them.

A gambler stakes the share λ·(1 − R) of her wealth on each example not being a loss, at odds that
are fair if losses have the rate R:

    W = Π (1 + λ (R − xᵢ))

If the true rate is R or more, the chance that W ever reaches 1/δ is at most δ (Ville's
inequality). See Waudby-Smith and Ramdas, "Estimating means of bounded random variables by
betting". Here she spreads her wealth over a few constant bets. Each is the best bet for some true
rate p, and multiplies its part by p/R at a loss and by (1 − p)/(1 − R) otherwise.
"""

import numpy as np
from numpy.typing import ArrayLike

from harness_plugin.core.arrays import Bools, Floats

_BETS = {0.15: 0.08, 0.4: 0.3, 0.56: 0.39, 0.72: 0.19, 0.87: 0.04}
"""For each p/R, its part of the wealth. The best bet grows from 0.4 where the examples would hold
12 losses at the limit, to 0.72 where they would hold 80, and that is the range that teams label."""

_BETS_AGAINST = {1.25: 0.25, 1.6: 0.35, 2.2: 0.25, 4: 0.15}
"""For the watch: by how much the odds of a loss exceed those of the limit."""
_WATCH_HORIZON = 1000
"""Half of the watch's wealth is kept for changes that come after this many audited texts."""


def log_wealth(examples: ArrayLike, losses: ArrayLike, limit: float) -> Floats:
    """The logarithm of W, which depends on the two counts alone. They may be arrays."""
    lost, kept = np.asarray(losses, np.float64), np.subtract(examples, losses)
    rates = np.reshape(list(_BETS), (-1, *[1] * lost.ndim)) * limit
    logs = lost * np.log(rates / limit) + kept * np.log((1 - rates) / (1 - limit))
    largest = logs.max(axis=0)
    return largest + np.log(np.tensordot(list(_BETS.values()), np.exp(logs - largest), 1))


def wealth_against(counted: Bools, lost: Bools, limit: float) -> tuple[Floats, int]:
    """The same test in reverse, for a rate that may have risen above the limit at any text.

    One gambler starts at each text, and their stakes add up to 1, so a long good record does not
    hide a change. Returns the logarithm of their joint wealth after each text, and the text at
    which the one started who has won most by the end.
    """
    odds = np.array(list(_BETS_AGAINST))[:, None] * limit / (1 - limit)
    rates = odds / (1 + odds)
    steps = np.where(lost, np.log(rates / limit), counted * np.log((1 - rates) / (1 - limit)))
    after = steps.cumsum(axis=1)
    before = after - steps
    unspent = _WATCH_HORIZON / (_WATCH_HORIZON + np.arange(len(lost) + 1))
    stakes = np.log(np.outer(list(_BETS_AGAINST.values()), -np.diff(unspent)))
    wealth = after + np.logaddexp.accumulate(stakes - before, axis=1)
    start = int((after[:, -1:] - before).max(axis=0).argmax())
    return np.logaddexp.reduce(wealth, axis=0), start
