"""Choosing between the packed path and the plain one."""

import logging
import math
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import torch
from torch import nn

from harness_plugin.backends.hf.hooks import Activations
from harness_plugin.backends.hf.memory import is_exhausted
from harness_plugin.backends.hf.mlp_outputs import MlpOutput
from harness_plugin.backends.hf.plain import PlainRunner
from harness_plugin.backends.hf.t5 import T5Runner
from harness_plugin.backends.hf.transfers import input_device
from harness_plugin.backends.hf.tree import TreeRunner
from harness_plugin.backends.hf.trie import LabelTrie, Request
from harness_plugin.backends.hf.winners import NodeLogits
from harness_plugin.core.arrays import Ints

logger = logging.getLogger(__name__)

_LONGEST_PACK = 4096
"""A tree's mask grows with the square of its length."""
# Mean differences of log-probabilities that rounding alone stays below.
_FLOAT32_TOLERANCE, _HALF_TOLERANCE = 2e-4, 0.15


class Batch(Protocol):
    def run(
        self, requests: Sequence[Request], documents: Ints, mlp_outputs: Sequence[MlpOutput]
    ) -> Activations:
        """`documents` numbers each request's document, in rising order. If the first call has one
        request for each document, one more may follow with any number."""
        ...

    def in_steps(self, requests: Sequence[Request], documents: Ints) -> NodeLogits | None:
        """In place of the last `run`, a way to compute only some nodes, where there is one."""
        ...

    def held(self) -> list[torch.Tensor]:
        """What it keeps in the device's memory for the second call."""
        ...

    def takes(self, request: Request) -> bool:
        """Whether `request` may be part of the second call."""
        ...


class Runner(Protocol):
    name: str

    def start(self, opening: list[int]) -> Batch:
        """Begin a batch whose prompts all start with `opening`."""
        ...

    def tokens(self, request: Request, shared: int) -> int:
        """How many tokens `request` adds to a batch when its first `shared` are known."""
        ...


def sample_requests(model: nn.Module) -> list[Request]:
    """Three small requests: two documents with a common opening, and a variant of the first."""
    size = model.config.get_text_config(decoder=True).vocab_size
    t = [(size // 7 + 11 * i) % size for i in range(20)]
    trie = LabelTrie([(t[14], t[15], t[16]), (t[14], t[17]), (t[18], t[19]), (t[13],)])
    return [Request(ids, trie) for ids in (t[:9], t[:3] + t[9:11], t[:6] + t[11:14])]


def fastest_exact(model: nn.Module, plain: PlainRunner, budget: int) -> Runner:
    """The packed runner if it agrees with the plain one on a small case, else the plain one."""
    first, second, variant = sample_requests(model)

    def log_probabilities(runner: Runner) -> torch.Tensor:
        batch = runner.start(first.context[:3])
        passes = [
            batch.run([first, second], np.arange(2), []),
            batch.run([variant], np.arange(1), []),
        ]
        return Activations.join(passes).logits.float().log_softmax(-1)

    expected = log_probabilities(plain)
    exact = model.dtype == torch.float32 and not torch.is_autocast_enabled(input_device(model).type)
    for packed in _packed_runners(model, budget):
        try:
            error = float((log_probabilities(packed) - expected).abs().mean())
        except Exception as failure:  # an unknown architecture can fail in any way
            if is_exhausted(failure):
                raise
            reason = str(failure).partition("\n")[0]
        else:
            if error < (_FLOAT32_TOLERANCE if exact else _HALF_TOLERANCE):
                return packed
            reason = f"log-probabilities differ by {error:.2g}"
    logger.warning(
        "%s takes the plain path, which repeats the whole prompt for each text, hint and branch "
        "of labels, and is several times slower. The faster path is not exact for it: %s.",
        *(type(model).__name__, reason),
    )
    return plain


def _packed_runners(model: nn.Module, budget: int) -> list[Runner]:
    if model.config.is_encoder_decoder:
        return [T5Runner(model, budget)]
    return [TreeRunner(model), TreeRunner(model, shortcuts=False)]


def packing_limit(config: Any) -> float:
    """The longest sequence for which full attention and unscaled positions are the model's own.

    The self-check is too short to meet a sliding window or a change of rotary scale.
    """
    if config.is_encoder_decoder:
        return math.inf
    config = config.get_text_config()
    limits = [
        getattr(config, name, None)
        for name in ("sliding_window", "attention_chunk_size", "window_size", "index_topk")
    ]
    rope = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") in ("longrope", "dynamic"):
        limits.append(rope.get("original_max_position_embeddings", config.max_position_embeddings))
    return min([_LONGEST_PACK, *(limit for limit in limits if isinstance(limit, int) and limit)])
