"""The likeliest label and its share of the labels' probability, from as few trie nodes as it takes.

That is all that is read under a hint. A node's probability bounds that of the labels below it, so
a trie is computed from the root down, and an unlikely node is left out with its descendants.
"""

from collections.abc import Callable, Sequence

import numpy as np
from torch import Tensor

from harness_plugin.backends.hf.batches import starts
from harness_plugin.backends.hf.readings import refuse_nan
from harness_plugin.backends.hf.trie import LabelTrie
from harness_plugin.core.arrays import Bools, Floats, Ints

TOLERANCE = 0.001
"""The most by which a share can lie below the one from the whole trie. The label is the same."""
_FEWEST_NODES, _MOST_LEVELS = 5, 8
"""Each level is a pass through the model, which a small or a deep trie does not repay."""

NodeLogits = Callable[[Ints], Tensor]
"""The logits at these nodes, which are counted through all requests and given in rising order.
A node's ancestors are among them, or were in an earlier call."""


def can_prune(trie: LabelTrie) -> bool:
    """Not where one label begins another, since the shorter one then depends on the longer."""
    small, deep = len(trie) - trie.stem < _FEWEST_NODES, trie.height > _MOST_LEVELS
    return not (small or deep or trie.extensions)


def winners(
    logits_at: NodeLogits, tries: Sequence[LabelTrie], favourites: Sequence[int]
) -> list[tuple[int, float]]:
    """For each request, the likeliest label and its share. Its favourite is computed first."""
    roots = starts(np.array([len(trie) for trie in tries]))
    sizes = np.array([len(trie.step_nodes) for trie in tries])
    nodes = np.concatenate([trie.step_nodes for trie in tries]) + roots.repeat(sizes)
    tokens = np.concatenate([trie.step_tokens for trie in tries])
    own = [slice(start, start + size) for start, size in zip(starts(sizes), sizes, strict=True)]
    steps, known = np.zeros(len(nodes)), np.zeros(len(nodes), dtype=bool)

    found = [(0, 0.0)] * len(tries)
    wanted = {i: tries[i].nodes_of(label) for i, label in enumerate(favourites)}
    while wanted:
        asked = np.concatenate([roots[request] + x for request, x in wanted.items()])
        new = np.isin(nodes, asked)
        log_probs = logits_at(asked).float().log_softmax(-1).numpy()
        steps[new], known[new] = log_probs[np.searchsorted(asked, nodes[new]), tokens[new]], True
        refuse_nan(steps)
        for request in list(wanted):
            part = own[request]
            found[request], wanted[request] = _winner(tries[request], steps[part], known[part])
        wanted = {request: x for request, x in wanted.items() if len(x)}
    return found


def _winner(trie: LabelTrie, steps: Floats, known: Bools) -> tuple[tuple[int, float], Ints]:
    """The answer so far, and the nodes that could still change it by more than the tolerance."""
    bounds = np.add.reduceat(steps, trie.starts)
    mass = np.exp(bounds - bounds.max())
    whole = np.logical_and.reduceat(known, trie.starts)
    exact = np.where(whole, mass, 0)
    best, total = exact.max(), exact.sum()

    depths = np.add.reduceat(known.astype(np.int64), trie.starts)
    frontier, label = np.unique(trie.step_nodes[(trie.starts + depths)[~whole]], return_index=True)
    order = np.argsort(mass[~whole][label])
    frontier, open_mass = frontier[order], mass[~whole][label][order]
    needed = (open_mass.cumsum() * best > TOLERANCE * total**2) | (open_mass >= best)
    # A word that is begun is nearly always finished, so an open node counts in full.
    share = best / (total + open_mass.sum())
    return (int(exact.argmax()), float(share)), np.sort(frontier[needed])
