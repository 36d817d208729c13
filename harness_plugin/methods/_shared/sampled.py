"""What the sampling baselines share: the most frequent of n sampled answers."""

from abc import abstractmethod

import numpy as np

from harness_plugin.core.arrays import Floats
from harness_plugin.core.batch import Batch
from harness_plugin.methods import Answers, Method


class Sampled(Method):
    needs = ("samples",)
    lacking = "no sampled answer named a label"

    @staticmethod
    @abstractmethod
    def confidence(shares: Floats) -> Floats:
        """From (documents, width) shares of the samples to (documents,). Replies that named no
        label count in n, so a row may add up to less than 1."""

    def answer(self, batch: Batch) -> Answers:
        samples = [evidence.samples or [] for evidence in batch.evidence]
        named = [[index for index in drawn if index >= 0] for drawn in samples]
        shares = batch.spread(
            np.bincount(indices, minlength=len(p.labels)) / len(drawn)
            for indices, drawn, p in zip(named, samples, batch.documents, strict=True)
        )
        # A tie goes to the answer that was sampled first, so that no label is favoured.
        choice = batch.column_of(max(indices, key=indices.count) for indices in named)
        return Answers(choice, self.confidence(shares))
