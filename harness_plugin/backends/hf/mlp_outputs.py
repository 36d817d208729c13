"""Finding the modules whose output is what each layer's MLP adds to the residual stream."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

# The modules of a layer's MLP, and its other modules that add to the residual stream. Where a block
# norms an output before adding it, the norm is named. A row is believed only if its modules'
# outputs add up to the layer's output.
_LAYOUTS = (
    ("post_feedforward_layernorm", "post_attention_layernorm"),  # Gemma 2 and 3, OLMo 2
    ("post_feedforward_layernorm", "post_attention_layernorm post_per_layer_input_norm"),  # Gemma 4
    ("post_mlp_layernorm", "post_self_attn_layernorm"),  # GLM-4
    ("mlp", "self_attn"),  # Llama, Qwen, Phi, Mistral, most mixtures of experts
    ("mlp", "linear_attn"),  # linear-attention layers of hybrids
    ("mlp", "attn"),  # GPT-2, GPT-J
    ("mlp", "attention"),  # GPT-NeoX
    ("block_sparse_moe", "self_attn"),
    ("shared_mlp", "self_attn"),  # Granite 4
    ("shared_mlp", "mamba"),
    ("shared_mlp block_sparse_moe", "self_attn"),
    ("shared_mlp block_sparse_moe", "mamba"),
    ("feed_forward", "self_attn"),
    ("feed_forward", "conv"),  # LFM2
    ("fc2", "self_attn"),  # OPT
    ("fc2", "self_attn encoder_attn"),  # mBART, Pegasus
    ("mlp.dense_4h_to_h", "self_attention.dense"),  # BLOOM, Falcon
    ("layer.2.DenseReluDense", "layer.0.SelfAttention layer.1.EncDecAttention"),  # T5
)
Modules = tuple[nn.Module, ...]
_ROUNDINGS = 4
"""In units of the last place. A layer scales and adds up to eight times, each to half a unit."""


@dataclass(frozen=True)
class MlpOutput:
    """Where one layer's MLP output appears."""

    modules: Modules
    """Their outputs are added: a mixture of experts may have a shared MLP beside it."""
    scale: float


def main_output(output: Any) -> Tensor:
    """A module's main output as (positions, width)."""
    tensor = output[0] if isinstance(output, tuple | list) else output
    return tensor.reshape(-1, tensor.shape[-1])


def find_mlp_outputs(model: nn.Module, run: Callable[[], object]) -> list[MlpOutput] | None:
    """One `MlpOutput` per decoder layer, or None. `run` makes one small forward pass."""
    layers = decoder_layers(model)
    if not layers:
        return None
    layouts = [list(_layouts(layer)) for layer in layers]
    watched = {module for found in layouts for mlp, others in found for module in mlp + others}
    with _recording([*layers, *watched]) as (inputs, outputs):
        run()

    mlp_outputs = []
    for layer, found in zip(layers, layouts, strict=True):
        # Granite scales what a layer adds, and Gemma 4 scales the whole sum.
        added = float(getattr(layer, "residual_multiplier", 1.0))
        whole = float(getattr(layer, "layer_scalar", 1.0))
        for mlp, others in found:
            if layer in inputs and all(module in outputs for module in mlp + others):
                parts = [whole * added * outputs[module] for module in mlp + others]
                if _adds_up(whole * inputs[layer], parts, outputs[layer]):
                    mlp_outputs.append(MlpOutput(mlp, whole * added))
                    break
        else:
            return None
    return mlp_outputs


def _adds_up(start: Tensor, parts: Sequence[Tensor], end: Tensor) -> bool:
    if any(part.shape != end.shape for part in parts):
        return False
    # Value by value. In a norm, the rounding of a few huge values would hide a whole missing part.
    coarsest = max((torch.finfo(x.dtype) for x in (*parts, end)), key=lambda kind: kind.eps)
    terms = torch.stack([term.double() for term in (start, *parts)])
    rounding = _ROUNDINGS * coarsest.eps * terms.abs().sum(0) + coarsest.tiny
    return bool(((terms.sum(0) - end).abs() <= rounding).all())


def decoder_layers(model: nn.Module) -> list[nn.Module]:
    """Empty for a model whose layers have no known layout."""
    decoder = model.get_decoder() if hasattr(model, "get_decoder") else model
    stacks = (module for module in decoder.modules() if isinstance(module, nn.ModuleList))
    return next((list(stack) for stack in stacks if len(stack) and any(_layouts(stack[0]))), [])


def _layouts(layer: nn.Module) -> Iterator[list[Modules]]:
    modules = dict(layer.named_modules())
    for layout in _LAYOUTS:
        if all(path in modules for paths in layout for path in paths.split()):
            yield [tuple(modules[path] for path in paths.split()) for paths in layout]


@contextmanager
def _recording(
    modules: Sequence[nn.Module],
) -> Iterator[tuple[dict[nn.Module, Tensor], dict[nn.Module, Tensor]]]:
    inputs: dict[nn.Module, Tensor] = {}
    outputs: dict[nn.Module, Tensor] = {}

    def record(module: nn.Module, args: tuple, kwargs: dict[str, Any], output: Any) -> None:
        given = args[0] if args else kwargs.get("hidden_states")
        if given is not None:
            inputs[module] = main_output(given).cpu().clone()
        outputs[module] = main_output(output).cpu().clone()

    with ExitStack() as hooks:
        for module in modules:
            hooks.enter_context(module.register_forward_hook(record, with_kwargs=True))
        yield inputs, outputs
