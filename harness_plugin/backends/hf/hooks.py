"""Reading a forward pass at chosen positions only."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor, nn

from harness_plugin.backends.hf.mlp_outputs import Write, main_output


@dataclass(frozen=True)
class Activations:
    """One row for each trie node of each request, in order."""

    logits: Tensor
    """(rows, vocabulary)"""
    hidden: Tensor | None
    """(rows, width): what the output head was given."""
    writes: Tensor | None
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
            column([part.writes for part in parts]),
        )


def read(
    model: nn.Module,
    forward: Callable[[], Tensor],
    at: Sequence[int],
    writes: Sequence[Write],
    shape: Sequence[int],
) -> Activations:
    """Run `forward`, which returns logits, with the output head applied only `at` these
    positions of the flattened batch, whose tokens have this (rows, length) `shape`.

    A hook narrows the head's input, so whatever a model does around its head (scaling, capping)
    still happens.
    """
    positions = torch.tensor(at, device=model.device)
    hidden: list[Tensor] = []
    written: list[Tensor] = []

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
        written.append(rows if scale == 1 else rows * scale)

    with ExitStack() as hooks:
        if (head := model.get_output_embeddings()) is not None:
            hooks.enter_context(head.register_forward_pre_hook(narrow))
        for write in writes:
            hooks.enter_context(write.module.register_forward_hook(partial(keep, write.scale)))
        logits = forward()
    return Activations(
        logits[0] if hidden else pick(logits),
        hidden[0] if hidden else None,
        torch.stack(written, dim=1) if written else None,
    )
