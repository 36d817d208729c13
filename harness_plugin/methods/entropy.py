"""1 − H / log(distinct answers), and 1 where the samples are unanimous."""

import numpy as np

from harness_plugin.core.arrays import Floats
from harness_plugin.methods._shared.sampled import Sampled


class Entropy(Sampled):
    @staticmethod
    def confidence(shares: Floats) -> Floats:
        # Replies that named no label are one more distinct answer.
        shares = np.column_stack([shares, (1 - shares.sum(axis=1)).round(9)])
        entropy = -(shares * np.log(np.where(shares > 0, shares, 1))).sum(axis=1)
        distinct = (shares > 0).sum(axis=1)
        return 1 - entropy / np.log(np.maximum(distinct, 2))
