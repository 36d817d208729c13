"""The labels' likelihoods, normalised over the labels. Its maximum is the MSP."""

import numpy as np

from harness_plugin.methods.base import Answers, Method
from harness_plugin.methods.batch import Batch


class Softmax(Method):
    def answer(self, batch: Batch) -> Answers:
        return Answers.likeliest(np.exp(batch.log_probs))
