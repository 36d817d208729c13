"""The languages that `fused` has shown it can judge. A text in any other goes to a person."""

from collections.abc import Collection

import numpy as np

from harness_plugin.core.arrays import Bools, Floats
from harness_plugin.core.batch import Batch
from harness_plugin.methods import Training

_FEWEST_TEXTS = 50
# In nats. By Markov's inequality, a model that knows nothing gains this much once in twenty times.
_CLEAR_GAIN = 3


def judged_languages(training: Training, held_out: Floats) -> list[str]:
    """Those in which the held-out probabilities fit the verdicts clearly better than the labels'
    shares in that language do. To call all of its texts harmless shows nothing."""
    batch = training.batch
    likeliest = np.array([x.written_in[0] if x.written_in else "" for x in batch.evidence])
    target = batch.gold / batch.gold.sum(axis=1, keepdims=True)
    found = []
    for language in sorted(set(likeliest.tolist()) - {""}):
        if (rows := likeliest == language).sum() >= _FEWEST_TEXTS:
            weights = training.weights[rows] / training.weights[rows].mean()
            shares = weights @ target[rows] / weights.sum()
            gains = target[rows] * (np.log(held_out[rows] + 1e-9) - np.log(shares + 1e-9))
            found += [language] if weights @ gains.sum(axis=1) > _CLEAR_GAIN else []
    return found


def written_in(batch: Batch, languages: Collection[str]) -> Bools:
    return np.array([any(x in languages for x in e.written_in or ()) for e in batch.evidence])
