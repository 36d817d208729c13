"""Attention over a shared prefix, a document's earlier passes and its new tokens.

It plugs into transformers' attention interface and keeps the keys and values itself, so the
model's own code does everything else and no cache class is involved.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import AttentionInterface

KeysAndValues = list[tuple[Tensor, Tensor]]
"""Per layer, each (batch or 1, key-value heads, positions, head width)."""

_NAME = "secondlook_tree"


@dataclass
class Pass:
    """What one forward pass attends to."""

    mask: Tensor
    """(batch, 1, new positions, earlier and new positions), additive."""
    earlier: Sequence[KeysAndValues]
    keep: bool
    kept: KeysAndValues = field(default_factory=list)
    layers: int = 0


_current: ContextVar[Pass] = ContextVar("tree_pass")


@contextmanager
def attending(model: nn.Module, current: Pass) -> Iterator[None]:
    """Make `model` attend as `current` says."""
    config = model.config.get_text_config()
    before, config._attn_implementation = config._attn_implementation, _NAME
    token = _current.set(current)
    try:
        yield
    finally:
        _current.reset(token)
        config._attn_implementation = before
    if current.layers != config.num_hidden_layers:
        raise ValueError("some layers mix positions by other means than attention")


def _attend(
    _module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None = None,
    scaling: float | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    if any(options.get(name) is not None for name in ("s_aux", "softcap")):
        raise ValueError("its attention has sinks or capped scores")
    current = _current.get()
    parts = [earlier[current.layers] for earlier in current.earlier]
    current.layers += 1
    if current.keep:
        current.kept.append((key, value))
    if parts:
        size = len(query)
        key = torch.cat([*(keys.expand(size, -1, -1, -1) for keys, _ in parts), key], dim=2)
        value = torch.cat([*(values.expand(size, -1, -1, -1) for _, values in parts), value], dim=2)
    if query.device.type != "cpu" and (group := query.shape[1] // key.shape[1]) > 1:
        # With a mask, grouped heads would get an accelerator's slowest kernel.
        key, value = key.repeat_interleave(group, dim=1), value.repeat_interleave(group, dim=1)
    output = functional.scaled_dot_product_attention(
        query,
        key,
        value,
        attn_mask=current.mask.to(query.device, query.dtype),
        scale=scaling,
        enable_gqa=query.shape[1] != key.shape[1],
    )
    return output.transpose(1, 2).contiguous(), None


AttentionInterface.register(_NAME, _attend)
