"""The softmax of the log-likelihoods divided by one fitted number. No answer changes."""

from typing import Self

import numpy as np
from pydantic import PositiveFloat
from scipy.optimize import minimize_scalar
from scipy.special import softmax

from harness_plugin.core.batch import Batch
from harness_plugin.methods import Answers, Method, Training
from harness_plugin.methods._shared.base import check_converged

# Beyond these, the answers are as good as certain, or as good as uniform.
_BOUNDS = (0.02, 1000)


class Temperature(Method):
    needs_gold = needs_mistakes = True

    temperature: PositiveFloat

    @classmethod
    def fit(cls, training: Training) -> Self:
        """Maximise the likelihood that the model's distribution gives to the gold labels."""
        batch = training.batch

        def loss(log_temperature: float) -> float:
            probs = softmax(batch.log_probs / np.exp(log_temperature), axis=1)
            return -training.weights @ np.log((probs * batch.gold).sum(axis=1) + 1e-12)

        best = minimize_scalar(loss, bounds=np.log(_BOUNDS), method="bounded")
        check_converged(best.success)
        return cls(temperature=np.exp(best.x))

    def answer(self, batch: Batch) -> Answers:
        return Answers.likeliest(softmax(batch.log_probs / self.temperature, axis=1))
