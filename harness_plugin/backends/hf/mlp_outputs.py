"""Finding the modules whose output is what each layer's MLP adds to the residual stream."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

# (MLP, attention modules) as paths inside a layer. Where a block norms an output before adding it,
# the norm is named. A row is believed only if its modules' outputs add up to the layer's output.
_LAYOUTS = (
    ("post_feedforward_layernorm", ["post_attention_layernorm"]),  # Gemma 2 and 3, OLMo 2
    ("post_mlp_layernorm", ["post_self_attn_layernorm"]),  # GLM-4
    ("mlp", ["self_attn"]),  # Llama, Qwen, Phi, Mistral, most mixtures of experts
    ("mlp", ["linear_attn"]),  # linear-attention layers of hybrids
    ("mlp", ["attn"]),  # GPT-2, GPT-J
    ("mlp", ["attention"]),  # GPT-NeoX
    ("block_sparse_moe", ["self_attn"]),
    ("feed_forward", ["self_attn"]),
    ("fc2", ["self_attn"]),  # OPT
    ("fc2", ["self_attn", "encoder_attn"]),  # mBART, Pegasus
    ("mlp.dense_4h_to_h", ["self_attention.dense"]),  # BLOOM, Falcon
    ("layer.2.DenseReluDense", ["layer.0.SelfAttention", "layer.1.EncDecAttention"]),  # T5
)


@dataclass(frozen=True)
class MlpOutput:
    """Where one layer's MLP output appears."""

    module: nn.Module
    scale: float


def main_output(output: Any) -> Tensor:
    """A module's main output as (positions, width)."""
    tensor = output[0] if isinstance(output, tuple | list) else output
    return tensor.reshape(-1, tensor.shape[-1])


def find_mlp_outputs(model: nn.Module, run: Callable[[], object]) -> list[MlpOutput] | None:
    """One `MlpOutput` per decoder layer, or None. `run` makes one small forward pass."""
    layers = _decoder_layers(model)
    if not layers:
        return None
    layouts = [list(_layouts(layer)) for layer in layers]
    watched = {module for found in layouts for row in found for module in row}
    with _recording([*layers, *watched]) as (inputs, outputs):
        run()

    mlp_outputs = []
    for layer, found in zip(layers, layouts, strict=True):
        scale = float(getattr(layer, "residual_multiplier", 1.0))
        for row in found:
            if layer in inputs and all(module in outputs for module in row):
                parts = [scale * outputs[module] for module in row]
                if _adds_up(inputs[layer], parts, outputs[layer]):
                    mlp_outputs.append(MlpOutput(row[0], scale))
                    break
        else:
            return None
    return mlp_outputs


def _adds_up(start: Tensor, parts: Sequence[Tensor], end: Tensor) -> bool:
    if any(part.shape != end.shape for part in parts):
        return False
    rounding = 16 * max(torch.finfo(part.dtype).eps for part in parts)
    total = start.float() + sum(part.float() for part in parts)
    return bool((total - end).norm() <= rounding * (end.float().norm() + start.float().norm()))


def _decoder_layers(model: nn.Module) -> list[nn.Module]:
    decoder = model.get_decoder() if hasattr(model, "get_decoder") else model
    stacks = (module for module in decoder.modules() if isinstance(module, nn.ModuleList))
    return next((list(stack) for stack in stacks if len(stack) and any(_layouts(stack[0]))), [])


def _layouts(layer: nn.Module) -> Iterator[list[nn.Module]]:
    modules = dict(layer.named_modules())
    for mlp, attention in _LAYOUTS:
        if all(path in modules for path in (mlp, *attention)):
            yield [modules[path] for path in (mlp, *attention)]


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
