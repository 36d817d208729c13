"""The softmax of the log-likelihoods divided by one fitted number. No answer changes."""

from typing import Self

import numpy as np
from pydantic import PositiveFloat

from harness_plugin.core.batch import Batch, log_softmax
from harness_plugin.methods import Answers, Method, Training


class Temperature(Method):
    needs_gold = True

    temperature: PositiveFloat

    @classmethod
    def fit(cls, training: Training) -> Self:
        """Maximise the likelihood that the model's distribution gives to the gold labels."""
        from scipy.optimize import minimize_scalar

        batch = training.batch

        def loss(log_temperature: float) -> float:
            probs = np.exp(log_softmax(batch.log_probs / np.exp(log_temperature)))
            return -training.weights @ np.log((probs * batch.gold).sum(axis=1) + 1e-12)

        best = minimize_scalar(loss, bounds=np.log([0.02, 1000]), method="bounded")
        return cls(temperature=np.exp(best.x))

    def answer(self, batch: Batch) -> Answers:
        return Answers.likeliest(np.exp(log_softmax(batch.log_probs / self.temperature)))
