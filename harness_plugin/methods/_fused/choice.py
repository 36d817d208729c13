"""Which label `fused` answers: the one with the highest P(label) / share(label)^power."""

from typing import Self

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat
from scipy.special import chdtrc

from harness_plugin.core.arrays import Floats, Ints
from harness_plugin.methods import Parameters, Training

# At 0 the likeliest label wins, which starves rare ones. Beyond ½ accuracy falls fast.
_POWERS = (0.5, 0.25, 0)
# Where n-grams give this much of what stage 1 knows, the model is weak. Then ½ would give up
# accuracy that n-grams alone have, and ¼ beats them in both figures: see `benchmarks.weak_model`.
_MOSTLY_TEXT = 2 / 3
# A difference of merit varies by about 1/√n between samples of n labels, so this is two of those.
_MARGIN = 2
_SIGNIFICANCE = 0.01


class Choice(Parameters):
    shares: list[PositiveFloat]
    """Of each label among the labelled texts."""
    power: NonNegativeFloat

    @classmethod
    def fit(cls, training: Training, held_out: Floats, text_share: float = 0) -> Self | None:
        """The highest power, unless held-out labels clearly give a lower one a higher sum of
        accuracy and macro-F1. They understate what a rare label gains, since each of its few
        examples is judged by a fit that has one fewer.

        None where no label is rare: with lettered choices, unequal shares are only chance.
        """
        gold, weights = training.batch.gold, training.weights
        # One more example of each keeps a label that was seen once from winning everywhere.
        counts = weights @ (gold / gold.sum(axis=1, keepdims=True)) + 1
        seen = gold.any(axis=0)
        if not _unequal(counts[seen]):
            return None

        def merit(choice: Self) -> float:
            chosen = choice.columns(held_out)[:, None] == np.arange(len(counts))
            hits = weights @ (chosen & gold)
            f1 = 2 * hits[seen] / (weights @ chosen + weights @ gold)[seen]
            return hits.sum() / weights.sum() + f1.mean()

        shares = (counts / counts.sum()).tolist()
        powers = _POWERS[1:] if text_share >= _MOSTLY_TEXT else _POWERS
        choices = [cls(shares=shares, power=power) for power in powers]
        enough = max(map(merit, choices)) - _MARGIN / np.sqrt(weights.sum())
        return next(choice for choice in choices if merit(choice) >= enough)

    def columns(self, probs: Floats) -> Ints:
        return (probs / np.power(self.shares, self.power)).argmax(axis=1)


def _unequal(counts: Floats) -> bool:
    """By Pearson's χ² test."""
    statistic = len(counts) * counts.var() / counts.mean()
    return len(counts) > 1 and chdtrc(len(counts) - 1, statistic) < _SIGNIFICANCE
