"""Attention over a shared prefix, a document's first pass and its new tokens.

It plugs into transformers' attention interface and keeps the keys and values itself, so the
model's own code does everything else and no cache class is involved. The model sees each token as
a sequence of its own, so that no layer works on padding. All tokens attend to one copy of the
prefix. Only for a document's own tokens are they sorted into padded rows, and the two results are
joined by the sizes of their softmax denominators.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import AttentionInterface

from harness_plugin.backends.hf.batches import additive, runs, starts
from harness_plugin.backends.hf.layout import Layout
from harness_plugin.backends.hf.transfers import upload
from harness_plugin.core.arrays import Ints

KeysAndValues = list[tuple[Tensor, Tensor]]
"""Per layer, each (tokens, key-value heads, head width)."""

_NAME = "secondlook_tree"
ALIGNMENT = 16
"""The CUDA kernel needs the rows of a mask and of a head to start at multiples of this."""


class Rows:
    """The `active` tokens of a layout as one padded row for each document, on a device."""

    def __init__(
        self, layout: Layout, first: Layout | None, active: Ints, device: torch.device
    ) -> None:
        present, sizes = np.unique(layout.documents[active], return_counts=True)
        row, column = runs(sizes)
        self.shape = len(sizes), int(sizes.max())
        queries = starts(sizes)[:, None].repeat(self.shape[1], 1)  # padding repeats the first
        queries[row, column] = np.arange(len(active))
        tokens = active[queries]

        begin, end = (np.searchsorted(layout.documents, present, x) for x in ("left", "right"))
        own = begin[:, None] + np.arange((end - begin).max())
        keys = own.clip(max=len(layout.tokens) - 1)
        asking = upload(tokens, device)[..., None]
        after = asking >= upload(own, device)[:, None]
        visible = after & (asking < upload(layout.ends[keys], device)[:, None])
        if first is not None:
            inherited = layout.inherited[tokens]
            earlier = int(inherited.max())
            old = np.searchsorted(first.documents, present)[:, None] + np.arange(earlier)
            keys = np.hstack([old.clip(max=len(first.tokens) - 1), keys + len(first.tokens)])
            seen = torch.arange(earlier, device=device) < upload(inherited, device)[..., None]
            visible = torch.cat([seen, visible], dim=2)
        self.queries, self.keys = upload(queries.ravel(), device), upload(keys.ravel(), device)
        """Indices of active tokens, and of all tokens with those of the first pass first."""
        self.active = upload(active, device)
        self.row, self.column = upload(row, device), upload(column, device)
        self.mask = cache(partial(_mask, visible))


def _mask(visible: Tensor, group: int, dtype: torch.dtype) -> Tensor:
    """(rows, 1, tokens × group, keys), where a `group` of heads shares its keys."""
    keys = visible.shape[2]
    aligned = additive(functional.pad(visible, (0, -keys % ALIGNMENT)), dtype)
    return aligned[:, :, None].expand(-1, -1, group, -1).flatten(1, 2)[:, None, :, :keys]


class Pass:
    """What a layout's tokens attend to. They go through the model at once, or in steps."""

    def __init__(
        self,
        layout: Layout,
        prefix: KeysAndValues,
        first: "Pass | None",
        *,
        keep: bool,
        fused: bool,
    ) -> None:
        self.layout = layout
        self.kept: KeysAndValues = []
        self.caps_scores = True
        self._prefix, self._keep, self._fused = prefix, keep, fused
        self._earlier = first.kept if first else []
        self._first_layout = first.layout if first else None
        self.begin(np.arange(len(layout.tokens)))

    def begin(self, active: Ints) -> None:
        """Start a step with these tokens, in rising order. Their ancestors are among them, or
        were kept in an earlier step."""
        self.active, self.layers = active, 0
        # A model's layers may lie on several devices.
        self._rows = cache(partial(Rows, self.layout, self._first_layout, active))

    def attend(
        self, query: Tensor, key: Tensor, value: Tensor, scale: float | None, softcap: float | None
    ) -> Tensor:
        """The next layer's attention. Each tensor is (tokens, heads, head width)."""
        layer, self.layers = self.layers, self.layers + 1
        query, key = query.to(value.dtype), key.to(value.dtype)  # they differ in mixed precision
        rows, size = self._rows(query.device), len(self.layout.tokens)
        if len(self.active) < size:
            if layer == len(self.kept):
                self.kept.append(tuple(x.new_zeros(size, *x.shape[1:]) for x in (key, value)))
            parts = zip(self.kept[layer], (key, value), strict=True)
            key, value = (whole.index_copy_(0, rows.active, part) for whole, part in parts)
        elif self._keep:
            self.kept.append((key, value))
        if self._earlier:
            key, value = map(torch.cat, zip(self._earlier[layer], (key, value), strict=True))
        softcap = softcap if self.caps_scores else None
        kernel = partial(attention, scale=scale, softcap=softcap, fused=self._fused)
        count, width = rows.shape

        # Heads that share their keys count as more queries, so that no key is repeated for them.
        grouped = query.unflatten(1, (key.shape[1], -1)).transpose(0, 1).contiguous()
        heads, _, group, _ = grouped.shape

        def in_rows(values: Tensor) -> Tensor:
            return values.index_select(0, rows.keys).unflatten(0, (count, -1)).transpose(1, 2)

        def by_token(values: Tensor) -> Tensor:
            """(rows, heads, tokens × group, ...) as (rows, tokens, heads, group, ...)."""
            return values.unflatten(2, (-1, group)).transpose(1, 2)

        asking = grouped.index_select(1, rows.queries).view(heads, count, width * group, -1)
        mask = rows.mask(group, value.dtype)
        own, own_total = kernel(asking.transpose(0, 1), in_rows(key), in_rows(value), mask)
        output = by_token(own)[rows.row, rows.column]
        if self._prefix:
            keys, values = (x.transpose(0, 1)[None] for x in self._prefix[layer])
            shared, total = kernel(grouped.flatten(1, 2)[None], keys, values, None)
            odds = (by_token(total)[0] - by_token(own_total)[rows.row, rows.column])[..., None]
            # In float32. Beside a sink the prefix's share is near 1, and half precision would
            # round away the rest, which is all that the document itself contributes.
            mine = output * odds.neg().sigmoid_()
            torch.addcmul(mine, by_token(shared)[0], odds.sigmoid_(), out=output)
        return output.flatten(1, 2)


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    *,
    scale: float | None,
    softcap: float | None,
    fused: bool,
) -> tuple[Tensor, Tensor]:
    """The output (batch, heads, queries, width) and its log-sum-exp (batch, heads, queries).

    With the latter, attention over two sets of keys can be joined exactly. PyTorch's public
    function drops it, so its kernels are called by name.
    `mask` is (batch, 1, queries, keys), is added to the scores, and hides no whole row.
    """
    width = query.shape[-1]
    if fused and softcap is None and value.shape[-1] == width:
        if query.device.type == "cpu":
            return torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(
                query, key, value, attn_mask=mask, scale=scale
            )
        if query.device.type == "cuda" and width % ALIGNMENT == 0:
            return cuda_attention(query, key, value, mask, scale=scale)
    # In float32, as the kernels do it: half precision rounds a score of 100 to the nearest 0.5.
    with torch.autocast(query.device.type, enabled=False):
        scores = (query.float() @ key.float().mT).mul_(width**-0.5 if scale is None else scale)
        if softcap is not None:
            scores.div_(softcap).tanh_().mul_(softcap)
        if mask is not None:
            scores += mask
        return (scores.softmax(-1) @ value.float()).to(value.dtype), scores.logsumexp(-1)


def cuda_attention(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, *, scale: float | None
) -> tuple[Tensor, Tensor]:
    bias = None if mask is None else mask.expand(-1, query.shape[1], -1, -1)
    output, totals, *_ = torch.ops.aten._scaled_dot_product_efficient_attention(
        query, key, value, bias, compute_log_sumexp=True, scale=scale
    )
    return output, totals[:, :, : query.shape[2]]  # the kernel pads them


_current: ContextVar[Pass] = ContextVar("tree_pass")


@contextmanager
def attending(model: nn.Module, current: Pass) -> Iterator[None]:
    """Make `model` attend as `current` says."""
    config = model.config.get_text_config()
    before, config._attn_implementation = config._attn_implementation, _NAME
    # Older transformers run Gemma 2 through PyTorch's attention, which leaves its cap out.
    current.caps_scores = before != "sdpa"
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
    if options.get("s_aux") is not None:
        raise ValueError("its attention has sinks")
    if query.shape[2] != 1 or key.shape[2] != 1:
        raise ValueError("it adds tokens of its own to each prompt")
    output = _current.get().attend(
        query[:, :, 0], key[:, :, 0], value[:, :, 0], scaling, options.get("softcap")
    )
    return output[:, None].contiguous(), None


AttentionInterface.register(_NAME, _attend)
