"""The labels' likelihoods, normalised over the labels. Its maximum is the MSP."""

import numpy as np

from harness_plugin.core.batch import Batch
from harness_plugin.methods import Answers, Method


class Softmax(Method):
    def answer(self, batch: Batch) -> Answers:
        return Answers.likeliest(np.exp(batch.log_probs))
