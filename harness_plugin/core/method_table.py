"""Every method by its name. Classes are given as text, so that a name can be checked at once,
without importing any method. `methods.registry` imports them when they are first used."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Entry:
    path: str
    """The class, as `module:Class`."""
    asks: Literal["stated", "samples"] | None = None
    """What a served model must be asked for. None where a local model gives the evidence too."""


# Results list the methods in this order.
METHODS = {
    "softmax": Entry("harness_plugin.methods.softmax:Softmax"),
    "temperature": Entry("harness_plugin.methods.temperature:Temperature"),
    "debiased": Entry("harness_plugin.methods.debiased:Debiased"),
    "semantic": Entry("harness_plugin.methods.semantic:Semantic"),
    "calidist": Entry("harness_plugin.methods.calidist:CaliDist"),
    "trajectory": Entry("harness_plugin.methods.trajectory:Trajectory"),
    "fused": Entry("harness_plugin.methods.fused:Fused"),
    "verbalized": Entry("harness_plugin.methods.verbalized:Verbalized", "stated"),
    "self_consistency": Entry("harness_plugin.methods.self_consistency:SelfConsistency", "samples"),
    "entropy": Entry("harness_plugin.methods.entropy:Entropy", "samples"),
    "fsd": Entry("harness_plugin.methods.fsd:Fsd", "samples"),
}
LOCAL_METHODS = tuple(name for name, entry in METHODS.items() if entry.asks is None)
SAMPLING_METHODS = tuple(name for name, entry in METHODS.items() if entry.asks == "samples")
