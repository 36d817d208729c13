import numpy as np
import pytest
import torch

from harness_plugin import LabelSet, tasks
from harness_plugin.backends.hf import gatherer
from harness_plugin.backends.hf.local_model import LocalModel
from harness_plugin.backends.hf.trie import LabelTrie
from harness_plugin.backends.hf.winners import TOLERANCE, can_prune, winners
from harness_plugin.core.settings import Settings


def random_trie(rng):
    """Each label ends with a token that none has inside it, so that none begins another."""
    labels = {(*rng.integers(4, size=rng.integers(4)).tolist(), 4 + n % 5) for n in range(25)}
    return LabelTrie(sorted(labels))


@pytest.mark.parametrize("sharpness", [0.1, 2, 8, 300])
def test_the_winner_is_that_of_the_whole_trie(sharpness):
    rng = np.random.default_rng(0)
    tries = [random_trie(rng) for _ in range(60)]
    roots = np.cumsum([0, *map(len, tries)])
    logits = torch.tensor(sharpness * rng.normal(size=(roots[-1], 9)), dtype=torch.float32)
    asked = []
    found = winners(lambda nodes: asked.extend(nodes) or logits[nodes], tries, [0] * len(tries))

    assert len(set(asked)) == len(asked) < (0.5 if sharpness > 2 else 1.01) * roots[-1]
    for trie, root, (label, share) in zip(tries, roots, found, strict=False):
        steps = logits.log_softmax(-1)[root + trie.step_nodes, trie.step_tokens].double()
        exact = torch.tensor(np.add.reduceat(steps.numpy(), trie.starts)).softmax(0)
        assert label == exact.argmax()
        assert -1e-6 <= exact.max() - share <= TOLERANCE


def test_a_label_that_begins_another_keeps_the_whole_trie():
    assert can_prune(LabelTrie([(1, 2, 3), (4, 5, 6)]))
    assert not can_prune(LabelTrie([(1, 2, 3), (4, 5, 6), (4, 5)]))


@pytest.mark.parametrize("architecture", ["llama", "gemma4", "t5"])
def test_a_model_gives_the_same_hints_from_fewer_nodes(tiny, architecture, monkeypatch):
    model = LocalModel.load(Settings(), pretrained=tiny(architecture))
    labels = ["love", *(f"{word} is good" for word in ("joy", "anger", "fear", "pride", "grief"))]
    questions = [LabelSet(name="t", labels=labels).question("the day " * n) for n in (1, 2, 6)]
    rows = []
    head = model._model.get_output_embeddings()
    head.register_forward_hook(lambda _, args, logits: rows.append(logits[..., 0].numel()))
    pruned, few = dict(model.answer(questions)), sum(rows)
    monkeypatch.setattr(gatherer, "can_prune", lambda trie: False)
    for index, whole in model.answer(questions):
        for one, other in zip(pruned[index].distracted, whole.distracted, strict=True):
            assert one.answer == other.answer
            assert one.confidence == pytest.approx(other.confidence, abs=TOLERANCE + 1e-5)
    assert few < sum(rows) - few


@pytest.mark.parametrize("architecture", ["llama", "t5", "bloom"])
@pytest.mark.parametrize("keep", [True, False])
def test_hints_that_wait_are_those_that_do_not(tiny, architecture, keep):
    model = LocalModel.load(Settings(), pretrained=tiny(architecture), batch_size=2)
    questions = [tasks.label_set("civil_comments").question("the day " * n) for n in range(9, 14)]
    tokens = []
    embeddings = model._model.get_input_embeddings()
    embeddings.register_forward_hook(lambda _, args, output: tokens.append(args[0].numel()))
    list(model.score(questions))  # computes the prefix, which then stays
    tokens.clear()
    expected, together = dict(model.score(questions)), sum(tokens)

    phases = model.phases(keep=keep)
    first = dict(phases.first(questions))
    assert not any(scored.evidence.distracted for scored in first.values())
    hinted = dict(phases.hints([(x, first[index]) for index, x in enumerate(questions)]))
    assert hinted.keys() == expected.keys()
    for index, hints in hinted.items():
        for one, other in zip(hints, expected[index].evidence.distracted, strict=True):
            assert (one.hinted, one.answer) == (other.hinted, other.answer)
            assert one.confidence == pytest.approx(other.confidence, abs=1e-4)
    assert (sum(tokens) == 2 * together) == (keep or architecture != "llama")
