"""The path that is exact for any architecture: one ordinary sequence for each branch of labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from torch import Tensor, nn
from transformers.modeling_outputs import BaseModelOutput

from harness_plugin.backends.hf.batches import batches, pad, present
from harness_plugin.backends.hf.hooks import Activations, read
from harness_plugin.backends.hf.mlp_outputs import MlpOutput
from harness_plugin.backends.hf.transfers import input_device, upload
from harness_plugin.backends.hf.trie import Request
from harness_plugin.core.arrays import Ints


@dataclass(frozen=True, slots=True)
class _Branch:
    request: int
    tokens: list[int]
    reads: int
    """How many of its last positions are read."""


class PlainRunner:
    name = "plain"

    def __init__(self, model: nn.Module, budget: int) -> None:
        self._model, self._device = model, input_device(model)
        self._budget = budget

    def start(self, opening: list[int]) -> Self:
        return self

    def takes(self, request: Request) -> bool:
        return True

    def tokens(self, request: Request, shared: int) -> int:
        return len(request.context) + len(request.trie)

    def run(
        self, requests: Sequence[Request], documents: Ints, mlp_outputs: Sequence[MlpOutput]
    ) -> Activations:
        if not self._model.config.is_encoder_decoder:
            rows = _rows(requests, [request.context for request in requests])
            parts = batches(rows, lambda row: len(row.tokens), self._budget)
            return Activations.join([self._decode(part, mlp_outputs) for part in parts])
        groups = batches(requests, lambda request: len(request.context), self._budget)
        return Activations.join([self._encode_and_decode(group, mlp_outputs) for group in groups])

    def in_steps(self, requests: Sequence[Request], documents: Ints) -> None:
        return None

    def held(self) -> list[Tensor]:
        return []

    def _encode_and_decode(
        self, requests: list[Request], mlp_outputs: Sequence[MlpOutput]
    ) -> Activations:
        model = self._model
        contexts = [request.context for request in requests]
        mask = present(contexts, self._device).long()
        encoded = model.get_encoder()(input_ids=pad(contexts, self._device), attention_mask=mask)[0]
        rows = _rows(requests, [[decoder_start(model)]] * len(requests))
        parts = []
        for part in batches(rows, lambda row: len(row.tokens) + mask.shape[1], self._budget):
            which = upload([row.request for row in part], self._device)
            states = BaseModelOutput(last_hidden_state=encoded[which])
            parts.append(
                self._decode(part, mlp_outputs, encoder_outputs=states, attention_mask=mask[which])
            )
        return Activations.join(parts)

    def _decode(
        self, rows: list[_Branch], mlp_outputs: Sequence[MlpOutput], **inputs: Any
    ) -> Activations:
        # Padding is on the right, where a causal model cannot see it.
        tokens = pad([row.tokens for row in rows], self._device)
        inputs["decoder_input_ids" if inputs else "input_ids"] = tokens
        at = [
            index * tokens.shape[1] + position
            for index, row in enumerate(rows)
            for position in range(len(row.tokens) - row.reads, len(row.tokens))
        ]
        forward = partial(self._logits, inputs)
        return read(self._model, forward, upload(at, tokens.device), mlp_outputs, tokens.shape)

    def _logits(self, inputs: dict[str, Any]) -> Tensor:
        return self._model(**inputs, use_cache=False).logits


def decoder_start(model: nn.Module) -> int:
    """The token that an encoder-decoder model's decoder begins with."""
    holders = (model.config, model.generation_config)
    starts = (getattr(holder, "decoder_start_token_id", None) for holder in holders)
    return next((start for start in starts if start is not None), model.config.pad_token_id)


def _rows(requests: Sequence[Request], starts: Sequence[list[int]]) -> list[_Branch]:
    return [
        _Branch(index, [*start, *path], reads)
        for index, (request, start) in enumerate(zip(requests, starts, strict=True))
        for path, reads in request.trie.branches
    ]
