"""1 − H / log(distinct answers), and 1 where the samples are unanimous."""

import numpy as np
from scipy.special import entr

from harness_plugin.core.arrays import Floats
from harness_plugin.methods._shared.sampled import Sampled


class Entropy(Sampled):
    @staticmethod
    def confidence(shares: Floats) -> Floats:
        # Replies that named no label are one more distinct answer.
        shares = np.column_stack([shares, (1 - shares.sum(axis=1)).round(9)])
        distinct = (shares > 0).sum(axis=1)
        return 1 - entr(shares.clip(0)).sum(axis=1) / np.log(np.maximum(distinct, 2))
