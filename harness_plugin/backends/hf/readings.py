"""From a batch's activations to a few small arrays per request."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from harness_plugin.backends.hf.hooks import Activations
from harness_plugin.backends.hf.trie import LabelTrie
from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.trajectory_features import features


@dataclass(slots=True)
class Reading:
    loglikelihoods: NDArray[np.float64]
    """(labels,)"""
    greedy: NDArray[np.bool_]
    """(labels,): whether greedy decoding would produce the label."""
    stem: float
    """Log-probability of the tokens between the prompt and the readout."""
    top_tokens: NDArray[np.int64] | None = None
    top_probs: NDArray[np.float32] | None = None
    hidden: NDArray[np.float32] | None = None
    features: NDArray[np.float64] | None = None


def readings(
    activations: Activations, tries: Sequence[LabelTrie], *, top_k: int = 0, hidden: bool = False
) -> list[Reading]:
    """Reduce on the model's device, and copy to the host once per batch for each kind of value."""
    logits = activations.logits
    offsets = np.cumsum([0, *(len(trie) for trie in tries[:-1])])
    placed = list(zip(tries, offsets, strict=True))
    nodes, tokens, readouts = (
        torch.from_numpy(indices).to(logits.device)
        for indices in (
            np.concatenate([trie.step_nodes + offset for trie, offset in placed]),
            np.concatenate([trie.step_tokens for trie in tries]),
            np.array([trie.readout + offset for trie, offset in placed]),
        )
    )
    log_probs = logits.log_softmax(-1, dtype=torch.float32)
    chosen = log_probs[nodes, tokens]
    steps = chosen.cpu().numpy().astype(np.float64)
    best = (chosen >= log_probs.amax(-1)[nodes]).cpu().numpy()
    if np.isnan(steps).any():
        raise SecondlookError(
            f"The model's output is not a number in {logits.dtype}. "
            "Try dtype=bfloat16 or dtype=float32."
        )

    found, start = [], 0
    for trie in tries:
        own = slice(start, start + len(trie.step_nodes))
        start = own.stop
        found.append(
            Reading(
                loglikelihoods=np.add.reduceat(steps[own], trie.starts),
                greedy=np.logical_and.reduceat(best[own], trie.starts),
                stem=float(steps[own][: trie.stem].sum()),
            )
        )

    if top_k:
        top = log_probs[readouts].topk(min(top_k, log_probs.shape[1]))
        ids, probs = top.indices.cpu().numpy(), top.values.exp().cpu().numpy()
        for index, reading in enumerate(found):
            reading.top_tokens, reading.top_probs = ids[index], probs[index]
    if hidden and activations.hidden is not None:
        states = activations.hidden[readouts].float().cpu().numpy()
        for reading, state in zip(found, states, strict=True):
            reading.hidden = state
    if activations.mlp_outputs is not None:
        outputs = activations.mlp_outputs[readouts].cpu().double()
        for reading, rows in zip(found, features((outputs @ outputs.mT).numpy()), strict=True):
            reading.features = rows
    return found
