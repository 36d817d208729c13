"""Decoder-only models: each document is one row, packed as a tree over a shared prefix."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from harness_plugin.backends.hf.attention import KeysAndValues, Pass, attending
from harness_plugin.backends.hf.batching import additive, pad
from harness_plugin.backends.hf.hooks import Activations, read
from harness_plugin.backends.hf.mlp_outputs import MlpOutput
from harness_plugin.backends.hf.trie import Request, ancestry, shared_length


class _Tree:
    """One document's tokens. Its prompts share nodes for as long as they agree."""

    def __init__(self) -> None:
        self.tokens: list[int] = []
        self.parents: list[int] = []
        self.positions: list[int] = []
        self.prefix_seen: list[int] = []
        self._children: dict[tuple[int, int, int], int] = {}

    def add(self, request: Request, prefix: list[int]) -> range:
        """Add what is new in `request`, and return the nodes of its label trie."""
        *body, last = request.context
        seen = shared_length(body, prefix)
        node = -1
        for position in range(seen, len(body)):
            key = (node, position, body[position])
            if key not in self._children:
                self._children[key] = self._node(body[position], node, position, seen)
            node = self._children[key]
        # Always a new node: an earlier pass kept its keys and values, but not its logits.
        root = self._node(last, node, len(body), seen)
        trie = request.trie
        for i in range(1, len(trie)):
            self._node(trie.tokens[i], root + trie.parents[i], len(body) + trie.depths[i], seen)
        return range(root, len(self.tokens))

    def _node(self, token: int, parent: int, position: int, seen: int) -> int:
        self.tokens.append(token)
        self.parents.append(parent)
        self.positions.append(position)
        self.prefix_seen.append(seen)
        return len(self.tokens) - 1


class TreeRunner:
    name = "tree"

    def __init__(self, model: nn.Module) -> None:
        self._model = model
        self._prefix: list[int] = []
        self._prefix_cache: list[KeysAndValues] = []

    def start(self, opening: list[int]) -> "_Batch":
        if opening != self._prefix:
            cache = []
            if opening:
                device = self._model.device
                causal = torch.ones(len(opening), len(opening), dtype=torch.bool, device=device)
                current = Pass(additive(causal.tril()[None, None], self._model.dtype), [], True)
                _forward(self._model, current, [opening], [range(len(opening))], [0], [])
                cache = [current.kept]
            self._prefix, self._prefix_cache = opening, cache
        return _Batch(self._model, self._prefix, self._prefix_cache)

    def tokens(self, request: Request, shared: int) -> int:
        return len(request.context) - shared + len(request.trie)


class _Batch:
    """Some documents and their keys and values, for a first pass and one that follows it."""

    def __init__(self, model: nn.Module, prefix: list[int], cache: list[KeysAndValues]) -> None:
        self._model = model
        self._prefix = prefix
        self._earlier = list(cache)
        self._trees: list[_Tree] = []

    def run(
        self, documents: Sequence[Sequence[Request]], mlp_outputs: Sequence[MlpOutput]
    ) -> Activations:
        first = not self._trees
        trees = self._trees = self._trees or [_Tree() for _ in documents]
        done = [len(tree.tokens) for tree in trees]
        nodes = [
            [node for request in document for node in tree.add(request, self._prefix)]
            for tree, document in zip(trees, documents, strict=True)
        ]
        tokens = [tree.tokens[n:] for tree, n in zip(trees, done, strict=True)]
        positions = [tree.positions[n:] for tree, n in zip(trees, done, strict=True)]
        width = max(map(len, tokens))
        at = [row * width + node - done[row] for row, found in enumerate(nodes) for node in found]

        current = Pass(self._mask(done, width), self._earlier, keep=first)
        activations = _forward(self._model, current, tokens, positions, at, mlp_outputs)
        self._earlier.append(current.kept)
        return activations

    def _mask(self, done: list[int], width: int) -> Tensor:
        """Columns are the prefix, the first pass (padded) and this pass (padded)."""
        shared = len(self._prefix)
        start = shared + max(done)
        visible = np.zeros((len(done), 1, width, start + width), dtype=bool)
        visible[:, 0, :, start:] = np.eye(width, dtype=bool)  # padding must see something
        for row, tree, old in zip(visible[:, 0], self._trees, done, strict=True):
            above = ancestry(tree.parents)[old:]
            new = len(above)
            row[:new, :shared] = np.arange(shared) < np.array(tree.prefix_seen[old:])[:, None]
            row[:new, shared : shared + old] = above[:, :old]
            row[:new, start : start + new] = above[:, old:]
        return additive(torch.from_numpy(visible).to(self._model.device), self._model.dtype)


def _forward(
    model: nn.Module,
    current: Pass,
    tokens: Sequence[Sequence[int]],
    positions: Sequence[Sequence[int]],
    at: Sequence[int],
    mlp_outputs: Sequence[MlpOutput],
) -> Activations:
    inputs = {"input_ids": pad(tokens, model.device), "position_ids": pad(positions, model.device)}
    with attending(model, current):
        return read(
            model,
            lambda: model(**inputs, use_cache=False).logits,
            at,
            mlp_outputs,
            inputs["input_ids"].shape,
        )
