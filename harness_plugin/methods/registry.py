"""Every method by its name, in the order in which results list them."""

from harness_plugin.methods.base import Method
from harness_plugin.methods.calidist import CaliDist
from harness_plugin.methods.debiased import Debiased
from harness_plugin.methods.entropy import Entropy
from harness_plugin.methods.fsd import Fsd
from harness_plugin.methods.fused import Fused
from harness_plugin.methods.self_consistency import SelfConsistency
from harness_plugin.methods.semantic import Semantic
from harness_plugin.methods.softmax import Softmax
from harness_plugin.methods.temperature import Temperature
from harness_plugin.methods.trajectory import Trajectory
from harness_plugin.methods.verbalized import Verbalized

TABLE: dict[str, type[Method]] = {
    "softmax": Softmax,
    "temperature": Temperature,
    "debiased": Debiased,
    "semantic": Semantic,
    "calidist": CaliDist,
    "trajectory": Trajectory,
    "fused": Fused,
    "verbalized": Verbalized,
    "self_consistency": SelfConsistency,
    "entropy": Entropy,
    "fsd": Fsd,
}
