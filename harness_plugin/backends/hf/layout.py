"""A batch's requests as one list of tokens, in which each document is a tree.

A request is a chain of tokens, with its label trie hanging from the last one. It shares the start
of that chain with the request before it, and with its document's first pass, for as long as they
agree. Everything here is done for all requests at once.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from harness_plugin.backends.hf.batches import padded, runs, starts
from harness_plugin.backends.hf.trie import Request
from harness_plugin.core.arrays import Ints


@dataclass(frozen=True)
class Layout:
    """One pass's tokens, in depth-first order. The first five arrays have an entry for each."""

    tokens: Ints
    positions: Ints
    documents: Ints
    ends: Ints
    """The first token after it that is not one of its descendants."""
    inherited: Ints
    """How many tokens of its document's first pass come before it in its prompt."""
    read: Ints
    """The tokens that are trie nodes, request after request."""
    rows: Ints
    """(documents, longest): each one's first request, after the prefix."""
    lengths: Ints
    """(documents,): how many of those belong to the prompt."""


def lay_out(
    requests: Sequence[Request], documents: Ints, prefix: int, first: Layout | None
) -> Layout:
    """`documents` numbers each request's document, in rising order. Every prompt goes on beyond a
    shared `prefix` of this many tokens. Of a `first` pass, each document's first request is
    the one that later ones share their start with."""
    tries = [request.trie for request in requests]
    rows = padded([request.context[prefix:] + request.trie.tokens for request in requests])
    # A prompt's last token is always computed: an earlier pass kept its keys, but not its logits.
    roots = np.array([len(request.context) for request in requests]) - prefix - 1
    nodes = np.array([len(trie) for trie in tries])
    column = np.arange(rows.shape[1])

    inherited: Ints = np.zeros(len(rows), dtype=np.int64)
    if first is not None:
        most = np.minimum(roots, first.lengths[documents])
        inherited = _agreement(rows, first.rows[documents], most)
    siblings = documents[1:] == documents[:-1]
    with_next = _agreement(rows[:-1], rows[1:], np.minimum(roots[:-1], roots[1:]) * siblings)
    skipped = np.maximum(inherited, np.concatenate([[0], with_next]))

    sizes = roots + nodes - skipped
    request, place = runs(sizes)
    place += skipped[request]
    # A token of a chain has descendants up to the end of the last request that shares it.
    index = np.arange(len(rows))[:, None]
    sharer = np.where(column < np.append(with_next, 0)[:, None], len(rows), index)
    last_sharer = np.minimum.accumulate(sharer[::-1])[::-1]
    ends = sizes.cumsum()[last_sharer[request, place]]

    trie, node = runs(nodes)
    root = (starts(sizes) + roots - skipped)[trie]
    read = root + node
    positions = prefix + place
    positions[read] = prefix + roots[trie] + np.concatenate([x.depths for x in tries])
    ends[read] = root + np.concatenate([x.ends for x in tries])
    leading = np.concatenate([[True], ~siblings])
    return Layout(
        tokens=rows[request, place],
        positions=positions,
        documents=documents[request],
        ends=ends,
        inherited=inherited[request],
        read=read,
        rows=rows[leading],
        lengths=roots[leading] + 1,
    )


def _agreement(one: Ints, other: Ints, most: Ints) -> Ints:
    """How many leading tokens each pair of rows has in common, up to `most`."""
    width = min(one.shape[1], other.shape[1])
    common = np.logical_and.accumulate(one[:, :width] == other[:, :width], axis=1).sum(axis=1)
    return np.minimum(common, most)
