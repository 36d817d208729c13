"""T5 models: encode each prompt once, then decode its whole label trie in one step.

The model's own layers do the arithmetic. The loop over them is here because T5 derives its
position bias from a token's index, which in a tree is not its position.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from harness_plugin.backends.hf.batching import (
    additive,
    ancestors,
    batches,
    pad,
    padded,
    present,
    runs,
)
from harness_plugin.backends.hf.hooks import Activations, read
from harness_plugin.backends.hf.mlp_outputs import MlpOutput
from harness_plugin.backends.hf.plain import decoder_start
from harness_plugin.backends.hf.transfers import input_device, upload
from harness_plugin.backends.hf.trie import LabelTrie, Request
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

    def run(
        self, requests: Sequence[Request], documents: Ints, mlp_outputs: Sequence[MlpOutput]
    ) -> Activations:
        contexts = [request.context for request in requests]
        # The decoder has few tokens per prompt, so it takes several encoder batches at once.
        parts = [self._encode(part) for part in batches(contexts, len, self._budget)]
        longest = max(map(len, contexts))
        encoded = torch.cat([functional.pad(x, (0, 0, 0, longest - x.shape[1])) for x in parts])
        mask = additive(present(contexts, encoded.device), encoded.dtype)[:, None, None]

        tries = [request.trie for request in requests]
        width = max(map(len, tries))
        row, node = runs(np.array([len(trie) for trie in tries]))
        return read(
            self._model,
            lambda: self._decode(tries, encoded, mask),
            upload(row * width + node, encoded.device),
            mlp_outputs,
            (len(tries), width),
        )

    def _encode(self, contexts: list[list[int]]) -> Tensor:
        """(prompts, longest, width). The tokens are put into padded rows only for attention."""
        encoder, device = self._model.get_encoder(), self._device
        sizes = np.array([len(context) for context in contexts])
        row, column = runs(sizes)
        index = np.zeros((len(sizes), sizes.max()), dtype=np.int64)
        index[row, column] = np.arange(len(row))
        rows, real = upload(index.ravel(), device), upload(row * sizes.max() + column, device)

        def in_rows(values: Tensor) -> Tensor:
            return values.index_select(0, rows).unflatten(0, index.shape)

        states = encoder.embed_tokens(upload(padded(contexts)[row, column], device))
        bias = _position_bias(encoder, index.shape[1]).contiguous()[None]
        if sizes.min() < sizes.max():
            bias = bias + additive(present(contexts, bias.device), bias.dtype)[:, None, None]
        for block in encoder.block:
            attend, feed = block.layer
            layer, normed = attend.SelfAttention, attend.layer_norm(states)
            query, key, value = (in_rows(x(normed)) for x in (layer.q, layer.k, layer.v))
            mixed = _mix(layer, query, key, value, bias).flatten(0, 1).index_select(0, real)
            states = feed(states + layer.o(mixed))
        return in_rows(encoder.final_layer_norm(states))

    def _decode(self, tries: list[LabelTrie], encoded: Tensor, mask: Tensor) -> Tensor:
        model, device = self._model, self._device
        decoder = model.get_decoder()
        start = decoder_start(model)
        states = decoder.embed_tokens(pad([[start, *trie.tokens] for trie in tries], device))
        itself = torch.eye(states.shape[1], dtype=torch.bool, device=device)  # for the padding
        visible = ancestors(pad([trie.ends for trie in tries], device)) | itself
        depths = pad([trie.depths for trie in tries], device)
        table = _position_bias(decoder, max(trie.height for trie in tries) + 1)
        bias = table[:, depths[:, :, None], depths[:, None, :]].transpose(0, 1)
        bias = (bias + additive(visible, bias.dtype)[:, None]).contiguous()

        for block in decoder.block:
            attend, cross, feed = block.layer
            normed = attend.layer_norm(states)
            states = states + _attention(attend.SelfAttention, normed, normed, bias)
            states = states + _cross(cross.EncDecAttention, cross.layer_norm(states), encoded, mask)
            states = feed(states)
        states = decoder.final_layer_norm(states)
        if getattr(model.config, "scale_decoder_outputs", False):
            states = states * model.config.d_model**-0.5
        return model.get_output_embeddings()(states)


def _position_bias(stack: nn.Module, length: int) -> Tensor:
    """(heads, length, length). Every layer uses the first one's."""
    return stack.block[0].layer[0].SelfAttention.compute_bias(length, length)[0]


def _heads(layer: nn.Module, states: Tensor) -> Tensor:
    return states.unflatten(-1, (layer.n_heads, -1)).transpose(1, 2)


def _attention(layer: nn.Module, asking: Tensor, asked: Tensor, bias: Tensor) -> Tensor:
    return layer.o(_mix(layer, layer.q(asking), layer.k(asked), layer.v(asked), bias))


def _mix(layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, bias: Tensor) -> Tensor:
    query, key, value = (_heads(layer, x) for x in (query, key, value))
    output = functional.scaled_dot_product_attention(query, key, value, bias, scale=1.0)
    return output.transpose(1, 2).flatten(2)


def _cross(layer: nn.Module, asking: Tensor, encoded: Tensor, mask: Tensor) -> Tensor:
    """With few queries, it is cheaper to take them to the encoder's states than to project every
    state: q·(Kx) = (Kᵀq)·x, and Σ p·(Vx) = V(Σ p·x)."""
    size, queries, width = asking.shape
    bare = all(
        type(x) is nn.Linear and x.weight.device == asking.device for x in (layer.k, layer.v)
    )
    if not bare or 8 * queries * layer.n_heads > width:
        return _attention(layer, asking, encoded, mask)
    keys, values = (x.weight.view(layer.n_heads, -1, width) for x in (layer.k, layer.v))
    query = torch.einsum("bhnk,hkd->bhnd", _heads(layer, layer.q(asking)), keys).flatten(1, 2)
    weights = torch.baddbmm(mask[:, 0], query, encoded.transpose(1, 2)).softmax(-1)
    mixed = (weights @ encoded).view(size, layer.n_heads, queries, width)
    return layer.o(torch.einsum("bhnd,hkd->bnhk", mixed, values).flatten(2))
