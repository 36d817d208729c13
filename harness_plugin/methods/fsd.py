"""First-second distance, (n₁ − n₂) / n: the lead of the most frequent sampled answer."""

import numpy as np

from harness_plugin.core.arrays import Floats
from harness_plugin.methods._shared.sampled import Sampled


class Fsd(Sampled):
    @staticmethod
    def confidence(shares: Floats) -> Floats:
        ranked = np.sort(shares, axis=1)
        return ranked[:, -1] - ranked[:, :-1].max(axis=1, initial=0)
