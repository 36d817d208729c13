"""Faster forms of a model's own layers, in place only while the engine runs."""

import copy
import inspect
import math
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers.activations import NewGELUActivation

from harness_plugin.backends.hf.loading import has_onednn, is_ordinary

_ROUNDINGS = 8
"""How many roundings two ways of computing a norm may differ by."""
_ONEDNN_ROWS = math.inf if torch.backends.cpu.get_cpu_capability() == "AVX512" else 200

# oneDNN keeps compiled code for each matrix shape, by default for 1,024 shapes in each of two
# caches. Every batch has shapes of its own, so memory would grow with the run.
for _cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
    os.environ.setdefault(_cache, "64")


def named_attention_kernels() -> AbstractContextManager[object]:
    """Every kernel but cuDNN's, which PyTorch prefers on some GPUs. That one makes a plan for each
    new shape, which takes longer than a batch does, and every batch has new shapes."""
    others = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
    return sdpa_kernel([*others, SDPBackend.OVERRIDEABLE])


class Kernels:
    def __init__(self, model: nn.Module) -> None:
        # A module with a `forward` of its own is managed by someone else, such as an offloader.
        self._forwards = [
            (module, forward)
            for module in model.modules()
            if "forward" not in vars(module) and (forward := _faster(module))
        ]

    @contextmanager
    def in_place(self) -> Iterator[None]:
        for module, forward in self._forwards:
            vars(module)["forward"] = forward
        try:
            yield
        finally:
            for module, _ in self._forwards:
                del vars(module)["forward"]


def _faster(module: nn.Module) -> Callable[..., Tensor] | None:
    if type(module) is NewGELUActivation:
        return partial(functional.gelu, approximate="tanh")  # one pass in place of eight
    if type(module) is nn.Linear and _suits_onednn(module.weight):
        return partial(onednn_linear, weight=module.weight, bias=module.bias)
    if _is_rms_norm(module):
        return partial(_rms_norm, module)
    return None


@torch.no_grad()
def _is_rms_norm(module: nn.Module) -> bool:
    """Every architecture has a class of its own for it, and some compute something else."""
    weight = getattr(module, "weight", None)
    if not (hasattr(module, "variance_epsilon") and is_ordinary(weight) and weight.dim() == 1):
        return False
    if len(inspect.signature(module.forward).parameters) != 1:
        return False
    # Half precision, or small weights, would hide a difference. So a copy has neither.
    exact = copy.deepcopy(module).to("cpu", torch.float32)
    exact.weight.copy_(torch.linspace(0.5, 2, len(weight)))
    sample = torch.linspace(-1, 3, len(weight))[None]
    rounding = _ROUNDINGS * torch.finfo(torch.float32).eps
    same = torch.allclose(exact.forward(sample), _rms_norm(exact, sample), rounding, rounding)
    return same and module.forward(sample.to(weight)).dtype == weight.dtype


def _rms_norm(module: nn.Module, states: Tensor) -> Tensor:
    """One kernel on a GPU, in place of eight."""
    if states.dtype != module.weight.dtype or states.shape[-1:] != module.weight.shape:
        return type(module).forward(module, states)
    return functional.rms_norm(states, module.weight.shape, module.weight, module.variance_epsilon)


def _suits_onednn(weight: Tensor) -> bool:
    return (
        type(weight) is nn.Parameter
        and weight.device.type == "cpu"
        and weight.dtype == torch.float32
        and has_onednn()
    )


def onednn_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """PyTorch sends float32 products to MKL, which leaves AVX-512 unused on AMD processors. With
    AVX2 alone, MKL is a sixth faster than oneDNN on many rows, and slower on few."""
    suits = 0 < inputs.numel() < _ONEDNN_ROWS * weight.shape[1]
    if inputs.dtype != weight.dtype or not suits or torch.is_autocast_enabled("cpu"):
        return functional.linear(inputs, weight, bias)
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
