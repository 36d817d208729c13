"""What `fused` says of a label that no labelled text had. A fit would learn that such a label is
never right, however sure the model is of it. So it keeps the model's own probability, lowered only
as far as the labels prove: where m labelled texts looked at least as much like it and none was, its
probability is at most 3 / m (the rule of three, which holds with 95% confidence)."""

from typing import Self

import numpy as np
from pydantic import Field, NonNegativeInt

from harness_plugin.core.arrays import Floats
from harness_plugin.core.batch import Batch
from harness_plugin.core.records import Probability
from harness_plugin.methods import Parameters, Training

_RULE_OF_THREE = 3


class UnseenLabel(Parameters):
    column: NonNegativeInt
    reached: list[Probability] = Field(min_length=1)
    """The model's probabilities for the label that 3, 6, 12, … labelled texts reached."""

    @classmethod
    def each_of(cls, training: Training) -> list[Self]:
        batch = training.batch
        if batch.classes is None:
            return []
        columns = np.flatnonzero(~batch.gold.any(axis=0))
        falling = -np.sort(-np.exp(batch.log_probs[:, columns]), axis=0)
        # Unequal weights make the documents worth fewer than their number.
        worth = max(training.weights.sum(), _RULE_OF_THREE)
        shares = (
            _RULE_OF_THREE * 2.0 ** np.arange(int(worth // _RULE_OF_THREE).bit_length()) / worth
        )
        rows = np.rint(shares * len(batch)).astype(int).clip(1) - 1
        return [
            cls(column=column, reached=reached.tolist())
            for column, reached in zip(columns.tolist(), falling[rows].T, strict=True)
        ]

    def probability(self, batch: Batch) -> Floats:
        own = np.exp(batch.log_probs[:, self.column])
        bounds = 0.5 ** np.arange(len(self.reached))
        return np.minimum(own, np.interp(own, self.reached[::-1], bounds[::-1]))
