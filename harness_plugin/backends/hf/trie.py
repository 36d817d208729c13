"""The labels' tokens as a tree, so that what they share is computed once."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from harness_plugin.core.arrays import Floats, Ints

Ids = tuple[int, ...]

_LEAST_SHARE = 1e-7
"""Below float32's rounding, what a label keeps of its mass cannot be told from nothing."""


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
        # Sorted paths are in depth-first order.
        paths = sorted({label[:depth] for label in labels for depth in range(len(label))})
        nodes = {path: node for node, path in enumerate(paths)}
        self.tokens = [path[-1] for path in paths[1:]]
        """Of the nodes after node 0, whose token belongs to the prompt."""
        self.depths = np.array([len(path) for path in paths])
        self.height = max(map(len, paths))
        ends = list(range(1, len(paths) + 1))
        for node in range(len(paths) - 1, 0, -1):
            parent = nodes[paths[node][:-1]]
            ends[parent] = max(ends[parent], ends[node])
        self.ends = np.array(ends)
        """For each node, the first node after it that is not one of its descendants."""
        leaves = [node for node, end in enumerate(ends) if end == node + 1]
        self.branches = [(paths[leaf], leaf - last) for last, leaf in pairwise([-1, *leaves])]
        """Each path to a leaf, and how many of its last nodes no earlier path has."""

        self.readout = nodes[labels[0][:stem]]
        # One step for each token of each label, label after label.
        self.step_nodes = np.array([nodes[x[:depth]] for x in labels for depth in range(len(x))])
        self.step_tokens = np.array([token for label in labels for token in label])
        self.starts = np.cumsum([0, *(len(label) for label in labels[:-1])])
        self.extensions = _extensions(self.labels)

    def __len__(self) -> int:
        return len(self.tokens) + 1

    def nodes_of(self, label: int) -> Ints:
        """The nodes at which a label's tokens are read, from the root down."""
        return self.step_nodes[self.starts[label] :][: len(self.labels[label])]

    def exclusive(self, loglikelihoods: Floats) -> Floats:
        """Take from each label, along the last axis, the mass of the labels that it begins.

        Otherwise "hate" would always be likelier than "hate speech".
        """
        result = loglikelihoods.copy()
        for short, longer in self.extensions.items():
            share = np.exp(loglikelihoods[..., longer] - loglikelihoods[..., [short]]).sum(axis=-1)
            result[..., short] += np.log(np.maximum(1 - share, _LEAST_SHARE))
        return result


@dataclass(slots=True)
class Request:
    """A tokenised question."""

    context: list[int]
    trie: LabelTrie
    shortened: bool = False
    unreadable: str | None = None
    """Why the model cannot read the text."""
    same_text: bool = False
    """Whether it begins as the request before it does, up to the end of their text."""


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
