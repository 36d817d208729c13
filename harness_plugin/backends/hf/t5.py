"""T5 models: encode each prompt once, then decode the nodes of its label trie together.

The model's own layers do the arithmetic. The loop over them is here because T5 derives its
position bias from a token's index, which in a tree is not its position.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from harness_plugin.backends.hf.batches import additive, batches, padded, present, runs, starts
from harness_plugin.backends.hf.hooks import Activations, read
from harness_plugin.backends.hf.mlp_outputs import MlpOutput
from harness_plugin.backends.hf.plain import decoder_start
from harness_plugin.backends.hf.transfers import input_device, upload
from harness_plugin.backends.hf.trie import LabelTrie, Request
from harness_plugin.backends.hf.winners import NodeLogits
from harness_plugin.core.arrays import Ints


class T5Runner:
    name = "t5"

    def __init__(self, model: nn.Module, budget: int) -> None:
        self._model, self._device = model, input_device(model)
        self._budget = budget

    def start(self, opening: list[int]) -> Self:
        return self  # the encoder looks both ways, so prompts share nothing

    def takes(self, request: Request) -> bool:
        return True

    def tokens(self, request: Request, shared: int) -> int:
        return len(request.context) + len(request.trie)

    def held(self) -> list[Tensor]:
        return []

    def run(
        self, requests: Sequence[Request], documents: Ints, mlp_outputs: Sequence[MlpOutput]
    ) -> Activations:
        decoder = self._decoder(requests)
        nodes = np.arange(sum(len(request.trie) for request in requests))
        at = upload(nodes, self._device)
        return read(self._model, lambda: decoder(nodes), at, mlp_outputs, (len(nodes), 1))

    def in_steps(self, requests: Sequence[Request], documents: Ints) -> NodeLogits | None:
        """Not where every step would have to project the encoder's states again."""
        layers = (block.layer[1].EncDecAttention for block in self._model.get_decoder().block)
        foldable = all(_is_foldable(layer, self._device) for layer in layers)
        return self._decoder(requests) if foldable else None

    def _decoder(self, requests: Sequence[Request]) -> "_Decoder":
        contexts = [request.context for request in requests]
        # The decoder has few tokens per prompt, so it takes several encoder batches at once.
        parts = [self._encode(part) for part in batches(contexts, len, self._budget)]
        longest = max(map(len, contexts))
        encoded = torch.cat([functional.pad(x, (0, 0, 0, longest - x.shape[1])) for x in parts])
        mask = additive(present(contexts, encoded.device), encoded.dtype)[:, None, None]
        return _Decoder(self._model, [request.trie for request in requests], encoded, mask)

    def _encode(self, contexts: list[list[int]]) -> Tensor:
        """(prompts, longest, width)"""
        encoder, device = self._model.get_encoder(), self._device
        sizes = np.array([len(context) for context in contexts])
        rows = _Rows(sizes, device)
        states = encoder.embed_tokens(upload(padded(contexts)[runs(sizes)], device))
        bias = _position_bias(encoder, int(sizes.max())).contiguous()[None]
        if sizes.min() < sizes.max():
            bias = bias + additive(present(contexts, bias.device), bias.dtype)[:, None, None]
        for block in encoder.block:
            attend, feed = block.layer
            layer, normed = attend.SelfAttention, attend.layer_norm(states)
            query, key, value = (rows.pad(x(normed)) for x in (layer.q, layer.k, layer.v))
            states = feed(states + layer.o(rows.unpad(_mix(layer, query, key, value, bias))))
        return rows.pad(encoder.final_layer_norm(states))


class _Rows:
    """Consecutive runs of tokens. They are padded into rows only for attention."""

    def __init__(self, sizes: Ints, device: torch.device) -> None:
        row, column = runs(sizes)
        self.index = starts(sizes)[:, None].repeat(sizes.max(), 1)  # padding repeats the first
        self.index[row, column] = np.arange(len(row))
        self._even = sizes.min() == sizes.max()
        self._padded = upload(self.index.ravel(), device)
        self._real = upload(row * sizes.max() + column, device)

    def pad(self, values: Tensor) -> Tensor:
        rows = values if self._even else values.index_select(0, self._padded)
        return rows.unflatten(0, self.index.shape)

    def unpad(self, rows: Tensor) -> Tensor:
        return rows.flatten(0, 1) if self._even else rows.flatten(0, 1).index_select(0, self._real)


class _Decoder:
    """The `NodeLogits` of some encoded prompts. It keeps each node's keys and values."""

    def __init__(
        self, model: nn.Module, tries: list[LabelTrie], encoded: Tensor, mask: Tensor
    ) -> None:
        self._model, self._encoded, self._mask = model, encoded, mask
        self._sizes = np.array([len(trie) for trie in tries])
        self._prompts = runs(self._sizes)[0]
        self._roots = starts(self._sizes)
        start = decoder_start(model)
        self._tokens = np.array([token for trie in tries for token in (start, *trie.tokens)])
        self._depths = np.concatenate([trie.depths for trie in tries])
        self._ends = np.concatenate([trie.ends for trie in tries]) + self._roots[self._prompts]
        self._kept: list[list[Tensor]] = []

    def __call__(self, nodes: Ints) -> Tensor:
        model, device = self._model, self._encoded.device
        decoder = model.get_decoder()
        prompts, sizes = np.unique(self._prompts[nodes], return_counts=True)
        rows = _Rows(sizes, device)
        encoded, mask = (x[upload(prompts, device)] for x in (self._encoded, self._mask))

        asking = nodes[rows.index][:, :, None]
        others = self._roots[prompts, None] + np.arange(self._sizes[prompts].max())
        keys = others.clip(max=len(self._tokens) - 1)
        visible = (others[:, None] <= asking) & (asking < self._ends[keys][:, None])
        table = _position_bias(decoder, int(self._depths.max()) + 1)
        depths = (upload(self._depths[x], device) for x in (asking, keys[:, None]))
        bias = table[:, *depths].transpose(0, 1)
        bias = (bias + additive(upload(visible, device), bias.dtype)[:, None]).contiguous()

        at, keys = upload(nodes, device), upload(keys, device)
        states = decoder.embed_tokens(upload(self._tokens[nodes], device))
        for number, block in enumerate(decoder.block):
            attend, cross, feed = block.layer
            layer, normed = attend.SelfAttention, attend.layer_norm(states)
            key, value = (x[keys] for x in self._keep(number, at, layer.k(normed), layer.v(normed)))
            mixed = _mix(layer, rows.pad(layer.q(normed)), key, value, bias)
            states = states + layer.o(rows.unpad(mixed))
            normed = cross.layer_norm(states)
            states = feed(states + _cross(cross.EncDecAttention, normed, rows, encoded, mask))
        states = decoder.final_layer_norm(states)
        if getattr(model.config, "scale_decoder_outputs", False):
            states = states * model.config.d_model**-0.5
        return model.get_output_embeddings()(states)

    def _keep(self, layer: int, nodes: Tensor, *new: Tensor) -> list[Tensor]:
        if layer == len(self._kept):
            self._kept.append([x.new_zeros(len(self._tokens), x.shape[1]) for x in new])
        return [old.index_copy_(0, nodes, x) for old, x in zip(self._kept[layer], new, strict=True)]


def _position_bias(stack: nn.Module, length: int) -> Tensor:
    """(heads, length, length). Every layer uses the first one's."""
    return stack.block[0].layer[0].SelfAttention.compute_bias(length, length)[0]


def _mix(layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, bias: Tensor) -> Tensor:
    query, key, value = (
        x.unflatten(-1, (layer.n_heads, -1)).transpose(1, 2) for x in (query, key, value)
    )
    output = functional.scaled_dot_product_attention(query, key, value, bias, scale=1.0)
    return output.transpose(1, 2).flatten(2)


def _is_foldable(layer: nn.Module, device: torch.device) -> bool:
    return all(type(x) is nn.Linear and x.weight.device == device for x in (layer.k, layer.v))


def _cross(layer: nn.Module, asking: Tensor, rows: _Rows, encoded: Tensor, mask: Tensor) -> Tensor:
    """With few queries, it is cheaper to take them to the encoder's states than to project every
    state: q·(Kx) = (Kᵀq)·x, and Σ p·(Vx) = V(Σ p·x)."""
    query, heads = layer.q(asking), layer.n_heads
    (length, width), inner = encoded.shape[1:], query.shape[1]
    # Multiplications for one prompt, over `width`. The folded ones run at a lower speed.
    folded, projected = rows.index.shape[1] * (inner + heads * length), length * inner
    if not _is_foldable(layer, asking.device) or 3 * folded > 2 * projected:
        mixed = _mix(layer, rows.pad(query), layer.k(encoded), layer.v(encoded), mask)
        return layer.o(rows.unpad(mixed))
    keys, values = (x.weight.view(heads, -1, width) for x in (layer.k, layer.v))
    query = rows.pad(torch.einsum("nhk,hkd->nhd", query.unflatten(1, (heads, -1)), keys))
    states = encoded[:, None]
    mixed = functional.scaled_dot_product_attention(
        query.flatten(1, 2)[:, None], states, states, mask, scale=1.0
    )
    mixed = rows.unpad(mixed[:, 0].unflatten(1, (-1, heads)))
    return layer.o(torch.einsum("nhd,hkd->nhk", mixed, values).flatten(1))
