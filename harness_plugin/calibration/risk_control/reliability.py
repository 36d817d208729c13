"""Corrects a model's probabilities by the recent verdicts, for planning. No proof rests on it."""

from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import expit, logit

from harness_plugin.core.arrays import Bools, Floats

_KNOTS = np.arange(-7.0, 8)
"""Log-odds."""
_HALF_LIFE = 15_000
"""In verdicts."""
_TRUST = 8
"""The model's own probability counts as much as this many of the rarer outcome."""


@dataclass
class Reliability:
    """For each band of one probability: the verdicts, what they found, and what was expected."""

    texts: list[float] = field(default_factory=lambda: [0.0] * len(_KNOTS))
    found: list[float] = field(default_factory=lambda: [0.0] * len(_KNOTS))
    expected: list[float] = field(default_factory=lambda: [0.0] * len(_KNOTS))

    def observe(self, chances: Floats, outcomes: Bools) -> None:
        """Texts go to people by their probabilities alone, so any verdict is fair to its band."""
        self.fade(0.5 ** (len(chances) / _HALF_LIFE))
        bands = np.rint(_log_odds(chances) - _KNOTS[0]).astype(int)
        self.texts, self.found, self.expected = (
            (old + np.bincount(bands, values, len(_KNOTS))).tolist()
            for old, values in (
                (self.texts, None),
                (self.found, outcomes),
                (self.expected, expit(_log_odds(chances))),
            )
        )

    def fade(self, kept: float) -> None:
        self.texts, self.found, self.expected = (
            [kept * x for x in values] for values in (self.texts, self.found, self.expected)
        )

    def corrected(self, chances: Floats) -> Floats:
        texts, found, expected = map(np.array, (self.texts, self.found, self.expected))
        # A band with few verdicts borrows from its neighbours.
        near = 0.4 ** np.abs(_KNOTS[:, None] - _KNOTS)
        more = (near @ found + _TRUST) / (near @ expected + _TRUST)
        fewer = (near @ (texts - found) + _TRUST) / (near @ (texts - expected) + _TRUST)
        guess = expit(_KNOTS + np.log(more / fewer))
        trust = _TRUST / np.minimum(guess, 1 - guess)
        rates = (found - expected + texts * expit(_KNOTS) + trust * guess) / (texts + trust)
        rising = isotonic_regression(rates, weights=texts + trust).x
        return expit(np.interp(_log_odds(chances), _KNOTS, logit(rising.clip(1e-5, 1 - 1e-5))))


def _log_odds(chances: Floats) -> Floats:
    return logit(chances.clip(1e-9, 1 - 1e-9)).clip(_KNOTS[0], _KNOTS[-1])
