"""The packed trees and their masks, against each prompt written out in full."""

import random

import numpy as np
import pytest
import torch

from harness_plugin.backends.hf.attention import Rows
from harness_plugin.backends.hf.layout import lay_out
from harness_plugin.backends.hf.trie import LabelTrie, Request

PREFIX = [7, 7]


def random_request(rng, start=()):
    """Of so few different tokens that prompts and labels often agree by chance. 0 also pads."""

    def tokens(most):
        return rng.choices(range(3), k=rng.randint(1, most))

    labels = [tuple(tokens(4)) for _ in range(rng.randint(1, 4))]
    return Request([*PREFIX, *start, *tokens(4)], LabelTrie(labels))


def what_each_node_sees(layout, first, active=None):
    active = np.arange(len(layout.tokens)) if active is None else active
    rows = Rows(layout, first, active, torch.device("cpu"))
    passes = [first, layout] if first else [layout]
    known = [pair for x in passes for pair in zip(x.positions, x.tokens, strict=True)]
    keys, mask = rows.keys.view(rows.shape[0], -1), rows.mask(1, torch.float32)[:, 0]
    assert (mask == 0).any(-1).all()
    for token in np.flatnonzero(np.isin(active, layout.read)):
        row, column = rows.row[token], rows.column[token]
        yield sorted(known[key] for key in keys[row][mask[row, column] == 0])


def written_out(requests):
    for request in requests:
        labels = request.trie.labels
        for path in sorted({label[:depth] for label in labels for depth in range(len(label))}):
            yield list(enumerate([*request.context, *path]))[len(PREFIX) :]


@pytest.mark.parametrize("seed", range(4))
def test_each_node_sees_its_own_prompt_and_nothing_else(seed):
    rng = random.Random(seed)
    for _ in range(25):
        asked = [random_request(rng) for _ in range(rng.randint(1, 4))]
        first = lay_out(asked, np.arange(len(asked)), len(PREFIX), None)
        assert list(what_each_node_sees(first, None)) == list(written_out(asked))

        documents = sorted(rng.choices(range(len(asked)), k=rng.randint(1, 8)))
        hinted = [random_request(rng, asked[x].context[2 : rng.randint(2, 7)]) for x in documents]
        second = lay_out(hinted, np.array(documents), len(PREFIX), first)
        assert list(what_each_node_sees(second, first)) == list(written_out(hinted))
        some = sorted(rng.sample(range(len(second.read)), k=len(second.read) // 2 + 1))
        expected = [seen for node, seen in enumerate(written_out(hinted)) if node in some]
        assert list(what_each_node_sees(second, first, second.read[some])) == expected


def test_what_hints_share_is_computed_once():
    trie = LabelTrie([(1,), (2, 3)])
    first = lay_out([Request([7, 7, 4, 5, 9], trie)], np.arange(1), 2, None)
    hints = [Request([7, 7, 4, 5, 6, 6, label, 9], trie) for label in (1, 8)]
    second = lay_out(hints, np.zeros(2, dtype=int), 2, first)
    assert first.tokens.tolist() == [4, 5, 9, 2]
    assert second.tokens.tolist() == [6, 6, 1, 9, 2, 8, 9, 2]
    assert second.positions.tolist() == [4, 5, 6, 7, 8, 6, 7, 8]
