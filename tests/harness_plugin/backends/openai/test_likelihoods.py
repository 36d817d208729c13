import itertools
import math
import random

import numpy as np
import pytest

from harness_plugin.backends.openai.label_spelling import Spelling
from harness_plugin.backends.openai.likelihoods import read_likelihoods
from harness_plugin.backends.openai.replies import Position


def read(tree, labels, follow_ups=0, exact=False, asked=None):
    def greedy(text):
        if text and asked is not None:
            asked.append(text)
        positions = []
        while text in tree and len(positions) < 8:
            top = sorted(tree[text].items(), key=lambda pair: -pair[1])
            positions.append(Position(token=top[0][0], top=top))
            text += top[0][0]
        return positions

    return read_likelihoods(Spelling(labels, exact=exact), greedy(""), greedy, follow_ups)


def test_spellings_add_up_unless_exact():
    tree = {"": {"Yes": 0.5, "yes": 0.1, " yes": 0.05, "No.": 0.1, "no": 0.05, "not": 0.15}}
    assert read(tree, ["yes", "no"]).probs == pytest.approx([0.65, 0.15])
    assert read(tree, ["yes", "no"], exact=True).probs == pytest.approx([0.1, 0.05])


def test_opening_marks_are_passed_over():
    tree = {"": {"**": 0.8, "no": 0.1, "\n": 0.05}, "**": {"Yes": 0.75, "No": 0.25}}
    assert read(tree, ["yes", "no"]).probs == pytest.approx([0.6, 0.3])


@pytest.mark.parametrize(
    ("labels", "expected"),
    [(["US", "us"], [0.4, 0.2]), (["A", "B"], [0.1, 0.05]), (["(A)", "(B)"], [0.1, 0.05])],
)
def test_case_counts_where_it_tells_things_apart(labels, expected):
    tree = {"": {"US": 0.4, "us": 0.2, "a": 0.15, "A": 0.1, "B": 0.05}}
    assert read(tree, labels).probs == pytest.approx(expected)


def test_the_models_own_path_parts_labels_for_free():
    tree = {"": {"dis": 0.6, "joy": 0.3}, "dis": {"gust": 0.5, "may": 0.25, "co": 0.25}}
    found = read(tree, ["disgust", "dismay", "joy"])
    assert found.probs == pytest.approx([0.3, 0.15, 0.3])
    assert (found.floored, found.estimated) == (0, 0)
    assert found.others == pytest.approx({"dis": 0.15})


def test_follow_ups_go_to_the_heaviest_paths_that_matter():
    tree = {
        "": {"joy": 0.5, "dis": 0.3, "gr": 0.1, "fe": 0.001},
        "dis": {"gust": 0.9, "may": 0.1},
        "gr": {"ief": 0.5, "eat": 0.5},
    }
    labels, asked = ["joy", "disgust", "dismay", "grief", "fear"], []
    one = read(tree, labels, follow_ups=1)
    assert one.probs == pytest.approx([0.5, 0.27, 0.03, 0.1, 0.001])
    assert one.estimated == 2
    assert read(tree, labels, follow_ups=9, asked=asked).probs[3] == pytest.approx(0.05)
    assert asked == ["dis", "gr"]


def test_a_word_that_opens_sentences_is_not_taken_for_a_label():
    found = read({"": {"spam": 0.5, "The": 0.4, "x": 0.01}}, ["spam", "theft"])
    assert found.probs == pytest.approx([0.5, 0.005])


@pytest.mark.parametrize("end", ["", "<|im_end|>", "."])
def test_a_label_that_begins_another_is_kept_apart(end):
    tree = {"": {"1": 0.8, "2": 0.2}, "1": {"0": 0.5, end: 0.3, "7": 0.1}}
    assert read(tree, ["1", "10", "2"]).probs == pytest.approx([0.32, 0.4, 0.2])


def test_the_floor_is_stated_and_counted():
    found = read({"": {"cat": 0.7, "The": 0.2, "It": 0.04}}, ["cat", "dog", "owl", "fox"])
    assert found.probs == pytest.approx([0.7, 0.01, 0.01, 0.01])
    assert found.floored == 3
    nearly_all = read({"": {"cat": 0.7, "Cat": 0.298}}, ["cat", "dog"])
    assert nearly_all.probs == pytest.approx([0.998, 0.001])
    assert read({"": {"cat": 0.7, "Cat": 0.3}}, ["cat", "dog"]).probs[1] > 0


def test_without_any_label_there_is_no_answer():
    assert read({"": {"Sorry": 0.7, "I": 0.2}}, ["yes", "no"]) is None


@pytest.mark.parametrize("seed", range(25))
def test_random_models_against_a_sum_over_all_tokenisations(seed, monkeypatch):
    monkeypatch.setattr("harness_plugin.backends.openai.likelihoods._WORTH_ASKING", 0)
    monkeypatch.setattr("harness_plugin.backends.openai.likelihoods._floor", lambda *_: 1e-300)
    chance = random.Random(seed)
    words = {n: list(map("".join, itertools.product("xyz", repeat=n))) for n in range(5)}
    tree = {}
    for length in range(4):
        tokens = words[1] + (words[2] if length < 3 else [])
        for text in words[length]:
            weights = [chance.random() ** 3 for _ in tokens]
            tree[text] = dict(zip(tokens, np.divide(weights, sum(weights)), strict=True))
    labels = chance.sample(words[4], 6)

    def total(label):
        cuts = [(0, 1, 2, 3, 4), (0, 2, 3, 4), (0, 1, 3, 4), (0, 1, 2, 4), (0, 2, 4)]
        return sum(
            math.prod(tree[label[:a]][label[a:b]] for a, b in itertools.pairwise(cut))
            for cut in cuts
        )

    found = read(tree, labels, follow_ups=999, exact=True)
    assert found.probs == pytest.approx([total(label) for label in labels])
    assert found.probs.sum() + sum(found.others.values()) == pytest.approx(1)
