"""The labels' tokens as a tree, so that what they share is computed once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Ids = tuple[int, ...]


class LabelTrie:
    """A node is a position whose next-token distribution is read.

    Node 0 is the prompt's last token, or the decoder's first step. A label's last token needs no
    node, so labels of one token cost nothing beyond node 0.
    """

    def __init__(self, labels: Sequence[Ids], stem: int = 0) -> None:
        """`stem` counts leading tokens that all labels share and that say nothing, such as a
        chat template's last line break. The readout is the position after them."""
        self.labels = tuple(labels)
        self.stem = stem
        self.tokens = [0]  # node 0's token belongs to the prompt
        self.parents = [-1]
        self.depths = [0]
        self.branches: list[tuple[Ids, int]] = []
        """Each path to a leaf, and how many of its last nodes no earlier path has."""

        nodes: dict[Ids, int] = {(): 0}
        for label in sorted(labels, key=len, reverse=True):
            known = len(nodes) if self.branches else 0
            for depth in range(1, len(label)):
                if label[:depth] not in nodes:
                    nodes[label[:depth]] = len(nodes)
                    self.tokens.append(label[depth - 1])
                    self.parents.append(nodes[label[: depth - 1]])
                    self.depths.append(depth)
            if len(nodes) > known:
                self.branches.append((label[:-1], len(nodes) - known))

        self.readout = nodes[labels[0][:stem]]
        # One step for each token of each label, label after label.
        self.step_nodes = np.array([nodes[x[:depth]] for x in labels for depth in range(len(x))])
        self.step_tokens = np.array([token for label in labels for token in label])
        self.starts = np.cumsum([0, *(len(label) for label in labels[:-1])])
        self.extensions = _extensions(self.labels)

    def __len__(self) -> int:
        return len(self.tokens)

    def exclusive(self, loglikelihoods: NDArray[np.float64]) -> NDArray[np.float64]:
        """Take from each label the mass of the labels that it begins.

        Otherwise "hate" would always be likelier than "hate speech".
        """
        result = loglikelihoods.copy()
        for short, longer in self.extensions.items():
            share = np.exp(loglikelihoods[longer] - loglikelihoods[short]).sum()
            result[short] += np.log(max(1 - share, 1e-7))
        return result


@dataclass(frozen=True, slots=True)
class Request:
    """A tokenised question."""

    context: list[int]
    trie: LabelTrie
    shortened: bool = False


def ancestry(parents: Sequence[int]) -> NDArray[np.bool_]:
    """(nodes, nodes): whether the column is the row's node or one of its ancestors."""
    matrix = np.eye(len(parents), dtype=bool)
    for node, parent in enumerate(parents):
        if parent >= 0:
            matrix[node, :node] = matrix[parent, :node]
    return matrix


def shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    """How many leading tokens two sequences have in common."""
    differing = (i for i, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differing, min(len(first), len(second)))


def _extensions(labels: Sequence[Ids]) -> dict[int, list[int]]:
    """For each label that begins others, those with no third label in between."""
    index = {label: i for i, label in enumerate(labels)}
    found: dict[int, list[int]] = {}
    for label, i in index.items():
        starts = (label[:length] for length in range(len(label) - 1, 0, -1))
        if start := next((start for start in starts if start in index), None):
            found.setdefault(index[start], []).append(i)
    return found
