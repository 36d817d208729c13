"""Reading a forward pass at chosen positions only."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor, nn

from harness_plugin.backends.hf.mlp_outputs import MlpOutput, main_output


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
    at: Sequence[int],
    mlp_outputs: Sequence[MlpOutput],
    shape: Sequence[int],
) -> Activations:
    """Run `forward`, which returns logits, with the output head applied only `at` these
    positions of the flattened batch, whose tokens have this (rows, length) `shape`.

    A hook narrows the head's input, so whatever a model does around its head (scaling, capping)
    still happens.
    """
    positions = torch.tensor(at, device=model.device)
    hidden: list[Tensor] = []
    kept: list[Tensor] = []

    def pick(output: Any) -> Tensor:
        rows = main_output(output)
        index = positions.to(rows.device)
        if added := len(rows) // shape[0] - shape[1]:  # prompt tuning puts tokens before each row
            index = index + (index // shape[1] + 1) * added
        return rows.index_select(0, index)

    def narrow(_module: nn.Module, args: tuple[Tensor]) -> Tensor:
        hidden.append(pick(args[0]))
        return hidden[0][None]

    def keep(scale: float, _module: nn.Module, _args: tuple, output: Any) -> None:
        rows = pick(output).to(positions.device)
        kept.append(rows if scale == 1 else rows * scale)

    with ExitStack() as hooks:
        if (head := model.get_output_embeddings()) is not None:
            hooks.enter_context(head.register_forward_pre_hook(narrow))
        for mlp in mlp_outputs:
            hooks.enter_context(mlp.module.register_forward_hook(partial(keep, mlp.scale)))
        logits = forward()
    return Activations(
        logits[0] if hidden else pick(logits),
        hidden[0] if hidden else None,
        torch.stack(kept, dim=1) if kept else None,
    )
