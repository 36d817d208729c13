"""The softmax divided by the mean label distribution. It needs no gold labels."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import PositiveFloat
from scipy.special import softmax

from harness_plugin.core.batch import Batch
from harness_plugin.core.pool import Pool
from harness_plugin.methods import Answers, LeftOut, Method

# With fewer, each document's own distribution would be much of the mean that it is divided by.
MIN_DOCUMENTS = 20


class Debiased(Method):
    means: list[PositiveFloat]
    """In the order of the labels."""

    @classmethod
    def without_gold(cls, pool: Pool) -> Self:
        if pool.labels.classes is None:
            raise LeftOut("the labels differ by question, so they have no mean distribution")
        if pool.has_own_scores:
            raise LeftOut("each label has its own score, so they have no mean distribution")
        documents = pool.present["loglikelihoods"]
        needed = max(MIN_DOCUMENTS, len(pool.labels.classes))
        if documents < needed:
            raise LeftOut(f"a mean distribution needs {needed} documents, not {documents}")
        return cls(means=pool.label_means())

    def per_label(self) -> list[Sequence[object]]:
        return [self.means]

    def answer(self, batch: Batch) -> Answers:
        return Answers.likeliest(softmax(batch.log_probs - np.log(self.means), axis=1))
