"""Decoder-only models: each document is a tree of tokens over a prefix that is computed once."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor, nn

from harness_plugin.backends.hf.attention import KeysAndValues, Pass, attending
from harness_plugin.backends.hf.hooks import Activations, only_at, read, unread_parts
from harness_plugin.backends.hf.layout import lay_out
from harness_plugin.backends.hf.mlp_outputs import MlpOutput
from harness_plugin.backends.hf.transfers import input_device, upload
from harness_plugin.backends.hf.trie import LabelTrie, Request
from harness_plugin.backends.hf.winners import NodeLogits
from harness_plugin.core.arrays import Ints


class TreeRunner:
    name = "tree"

    def __init__(self, model: nn.Module, *, shortcuts: bool = True) -> None:
        """The `shortcuts` are fused attention kernels, and running the last layer only where it
        is read. A device or an architecture that does not suit them can do without."""
        self._model, self._device, self.shortcuts = model, input_device(model), shortcuts
        self._unread = unread_parts(model) if shortcuts else []
        self._prefix: list[int] = []
        self._prefix_cache: KeysAndValues = []

    def start(self, opening: list[int]) -> "_Batch":
        if opening != self._prefix:
            batch = _Batch(self, [], [])
            if opening:
                batch.run([Request(opening, LabelTrie([(0,)]))], np.arange(1), [])
            self._prefix, self._prefix_cache = opening, batch.first.kept if batch.first else []
        return _Batch(self, self._prefix, self._prefix_cache)

    def tokens(self, request: Request, shared: int) -> int:
        return len(request.context) - shared + len(request.trie)

    def forward(self, current: Pass, wanted: Ints, mlp_outputs: Sequence[MlpOutput]) -> Activations:
        """Run the pass's active tokens, and read the `wanted` ones of them."""
        model, layout, active = self._model, current.layout, current.active
        tokens, positions, at = (
            upload(values, self._device)
            for values in (
                layout.tokens[active],
                layout.positions[active],
                active.searchsorted(wanted),
            )
        )
        inputs = {"input_ids": tokens[:, None], "position_ids": positions[:, None]}
        with attending(model, current), only_at(self._unread, at, len(tokens)):
            return read(
                model,
                lambda: model(**inputs, use_cache=False).logits,
                at,
                mlp_outputs,
                (len(tokens), 1),
            )


class _Batch:
    """Some documents and their keys and values, for a first pass and one that follows it."""

    def __init__(self, runner: TreeRunner, prefix: list[int], cache: KeysAndValues) -> None:
        self._runner, self._prefix, self._cache = runner, prefix, cache
        self.first: Pass | None = None
        self._trees: Ints | None = None
        """For each request of the first pass. The questions about one text are one tree."""

    def takes(self, request: Request) -> bool:
        shared = len(self._prefix)
        return len(request.context) > shared and request.context[:shared] == self._prefix

    def run(
        self, requests: Sequence[Request], documents: Ints, mlp_outputs: Sequence[MlpOutput]
    ) -> Activations:
        current = self._pass(requests, documents)
        self.first = self.first or current
        return self._runner.forward(current, current.layout.read, mlp_outputs)

    def in_steps(self, requests: Sequence[Request], documents: Ints) -> NodeLogits:
        current = self._pass(requests, documents)
        nodes = current.layout.read
        prompts = [np.setdiff1d(current.active, nodes)]  # They go with the first step.

        def logits_at(asked: Ints) -> Tensor:
            current.begin(np.union1d(prompts.pop(), nodes[asked]) if prompts else nodes[asked])
            return self._runner.forward(current, nodes[asked], []).logits

        return logits_at

    def held(self) -> list[Tensor]:
        layers = [*self._cache, *(self.first.kept if self.first else ())]
        return [tensor for layer in layers for tensor in layer]

    def _pass(self, requests: Sequence[Request], documents: Ints) -> Pass:
        first = self.first
        keep = first is None and len(requests) == documents[-1] + 1
        if keep:
            self._trees = np.cumsum([0, *(not request.same_text for request in requests[1:])])
        trees = documents if self._trees is None else self._trees[documents]
        layout = lay_out(requests, trees, len(self._prefix), first.layout if first else None)
        return Pass(layout, self._cache, first, keep=keep, fused=self._runner.shortcuts)
