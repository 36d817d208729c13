"""Reading a forward pass at chosen positions only."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor, nn

from harness_plugin.backends.hf.mlp_outputs import MlpOutput, decoder_layers, main_output

# In the last layer, other tokens read a token's keys and values, and nothing else of it.
_AFTER_KEYS_AND_VALUES = (
    *("self_attn.q_proj", "self_attn.o_proj"),
    *("mlp", "shared_mlp", "block_sparse_moe", "feed_forward", "fc1", "fc2"),
)


@dataclass(frozen=True)
class Activations:
    """One row for each trie node of each request, in order."""

    logits: Tensor
    """(rows, vocabulary)"""
    hidden: Tensor | None
    """(rows, width): what the output head was given."""
    mlp_outputs: Tensor | None
    """(rows, layers, width), where asked for."""

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        def column(tensors: list[Tensor | None]) -> Tensor | None:
            return None if tensors[0] is None else torch.cat(tensors)

        if len(parts) == 1:
            return parts[0]
        return cls(
            torch.cat([part.logits for part in parts]),
            column([part.hidden for part in parts]),
            column([part.mlp_outputs for part in parts]),
        )


def read(
    model: nn.Module,
    forward: Callable[[], Tensor],
    positions: Tensor,
    mlp_outputs: Sequence[MlpOutput],
    shape: Sequence[int],
) -> Activations:
    """Run `forward`, which returns logits, with the output head applied only at these `positions`
    of the flattened batch, whose tokens have this (rows, length) `shape`.

    A hook narrows the head's input, so whatever a model does around its head (scaling, capping)
    still happens.
    """
    hidden: list[Tensor] = []
    by_layer: dict[int, Tensor] = {}

    def pick(output: Any) -> Tensor:
        rows = main_output(output)
        index = positions.to(rows.device)
        if added := len(rows) // shape[0] - shape[1]:  # prompt tuning puts tokens before each row
            index = index + (index // shape[1] + 1) * added
        return rows.index_select(0, index)

    def narrow(_module: nn.Module, args: tuple[Tensor]) -> Tensor:
        hidden.append(pick(args[0]))
        return hidden[0][None]

    def keep(layer: int, scale: float, _module: nn.Module, _args: tuple, output: Any) -> None:
        rows = pick(output).to(positions.device)
        rows = rows if scale == 1 else rows * scale
        by_layer[layer] = by_layer[layer] + rows if layer in by_layer else rows

    with ExitStack() as hooks:
        if (head := model.get_output_embeddings()) is not None:
            hooks.enter_context(head.register_forward_pre_hook(narrow))
        for layer, mlp in enumerate(mlp_outputs):
            for module in mlp.modules:
                hooks.enter_context(module.register_forward_hook(partial(keep, layer, mlp.scale)))
        logits = forward()
    return Activations(
        logits[0] if hidden else pick(logits),
        hidden[0] if hidden else None,
        torch.stack(list(by_layer.values()), dim=1) if by_layer else None,
    )


def unread_parts(model: nn.Module) -> list[nn.Module]:
    """The parts of the last layer whose output at a token matters only if that token is read."""
    layers = decoder_layers(model)
    modules = dict(layers[-1].named_modules()) if layers else {}
    return [modules[path] for path in _AFTER_KEYS_AND_VALUES if path in modules]


@contextmanager
def only_at(modules: Sequence[nn.Module], positions: Tensor, size: int) -> Iterator[None]:
    """Run `modules` on only these `positions` of their `size` rows. Other rows come out as 0."""

    def select(_module: nn.Module, args: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        return args[0].index_select(0, positions.to(args[0].device)), *args[1:]

    def restore(module: nn.Module, args: tuple, output: Any) -> Any:
        if isinstance(output, tuple):
            return restore(module, args, output[0]), *output[1:]
        whole = output.new_zeros(size, *output.shape[1:])
        return whole.index_copy_(0, positions.to(output.device), output)

    with ExitStack() as hooks:
        for module in modules:
            hooks.enter_context(module.register_forward_pre_hook(select))
            hooks.enter_context(module.register_forward_hook(restore))
        yield
