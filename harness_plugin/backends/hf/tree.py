"""Decoder-only models: each document is a tree of tokens over a prefix that is computed once."""

from collections.abc import Sequence

import numpy as np
from torch import nn

from harness_plugin.backends.hf.attention import KeysAndValues, Pass, attending
from harness_plugin.backends.hf.hooks import Activations, only_at, read, unread_parts
from harness_plugin.backends.hf.layout import lay_out
from harness_plugin.backends.hf.mlp_outputs import MlpOutput
from harness_plugin.backends.hf.transfers import input_device, upload
from harness_plugin.backends.hf.trie import LabelTrie, Request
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

    def forward(self, current: Pass, mlp_outputs: Sequence[MlpOutput]) -> Activations:
        model, layout = self._model, current.layout
        tokens, positions, at = (
            upload(values, self._device)
            for values in (layout.tokens, layout.positions, layout.read)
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

    def takes(self, request: Request) -> bool:
        shared = len(self._prefix)
        return len(request.context) > shared and request.context[:shared] == self._prefix

    def run(
        self, requests: Sequence[Request], documents: Ints, mlp_outputs: Sequence[MlpOutput]
    ) -> Activations:
        first, runner = self.first, self._runner
        layout = lay_out(requests, documents, len(self._prefix), first.layout if first else None)
        current = Pass(layout, self._cache, first, keep=first is None, fused=runner.shortcuts)
        self.first = first or current
        return runner.forward(current, mlp_outputs)
