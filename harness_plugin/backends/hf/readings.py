"""From a batch's activations to a few small arrays, without waiting for the device."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from harness_plugin.backends.hf.batches import starts
from harness_plugin.backends.hf.hooks import Activations
from harness_plugin.backends.hf.transfers import Download, upload
from harness_plugin.backends.hf.trie import LabelTrie
from harness_plugin.core.arrays import Bools, Floats
from harness_plugin.core.errors import SecondlookError


@dataclass(frozen=True)
class Reading:
    """What was read for the requests of a batch that have the same labels: a row for each."""

    trie: LabelTrie
    requests: list[int]
    loglikelihoods: Floats
    """(rows, labels)"""
    exclusive: Floats
    """The same, without the mass of any longer label that a label begins."""
    greedy: Bools
    """(rows, labels): whether greedy decoding would produce the label."""
    stem: Floats
    """(rows, 1): log-probability of the tokens between the prompt and the readout."""
    readout: dict[str, NDArray[Any]]
    """Where they were asked for: "top_tokens", "top_probs", "hidden", and "gram", the products of
    the layers' MLP outputs."""


class Readings:
    """Reduces activations on their device. Only `wait` blocks the host."""

    def __init__(
        self,
        activations: Activations,
        tries: Sequence[LabelTrie],
        *,
        top_k: int = 0,
        hidden: bool = False,
    ) -> None:
        logits, device = activations.logits, activations.logits.device
        self._tries = tries
        steps = np.array([len(trie.step_nodes) for trie in tries])
        self._first_steps = starts(steps)
        roots = starts(np.array([len(trie) for trie in tries]))
        nodes = upload(np.concatenate([x.step_nodes for x in tries]) + roots.repeat(steps), device)
        tokens = upload(np.concatenate([trie.step_tokens for trie in tries]), device)
        readouts = upload(roots + np.array([trie.readout for trie in tries]), device)

        log_probs = logits.log_softmax(-1, dtype=torch.float32)
        chosen = log_probs[nodes, tokens]
        found = {"steps": chosen, "best": chosen >= log_probs.amax(-1)[nodes]}
        if top_k:
            top = log_probs[readouts].topk(min(top_k, log_probs.shape[1]))
            found |= {"top_tokens": top.indices, "top_probs": top.values.exp()}
        if hidden and activations.hidden is not None:
            limit = torch.finfo(torch.float16).max  # evidence stores it in float16
            states = activations.hidden.to(device)[readouts]
            found["hidden"] = states.float().clamp(-limit, limit).half()
        if activations.mlp_outputs is not None:
            found["gram"] = _gram(activations.mlp_outputs.to(device)[readouts])
        self._download = Download(found, device)

    def wait(self) -> Iterator[Reading]:
        found = self._download.wait()
        steps, best = found.pop("steps").astype(np.float64), found.pop("best")
        refuse_nan(steps)
        alike = defaultdict(list)
        for request, trie in enumerate(self._tries):
            alike[trie].append(request)
        for trie, requests in alike.items():
            own = self._first_steps[requests, None] + np.arange(len(trie.step_nodes))
            loglikelihoods = np.add.reduceat(steps[own], trie.starts, axis=1)
            yield Reading(
                trie=trie,
                requests=requests,
                loglikelihoods=loglikelihoods,
                exclusive=trie.exclusive(loglikelihoods),
                greedy=np.logical_and.reduceat(best[own], trie.starts, axis=1),
                stem=steps[own[:, : trie.stem]].sum(axis=1, keepdims=True),
                readout={name: values[requests] for name, values in found.items()},
            )


def refuse_nan(steps: Floats) -> None:
    if np.isnan(steps).any():
        raise SecondlookError(
            "The model's output is not a number. Try dtype=bfloat16 or dtype=float32."
        )


def _gram(outputs: Tensor) -> Tensor:
    """In float64, because some features are small differences of these. Apple's GPUs lack it."""
    exact = outputs.float() if outputs.device.type == "mps" else outputs.double()
    return (exact @ exact.mT).to(exact.dtype)
