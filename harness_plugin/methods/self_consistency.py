"""n₁ / n: the share of the samples that gave the most frequent answer."""

from harness_plugin.core.arrays import Floats
from harness_plugin.methods._shared.sampled import Sampled


class SelfConsistency(Sampled):
    @staticmethod
    def confidence(shares: Floats) -> Floats:
        return shares.max(axis=1)
