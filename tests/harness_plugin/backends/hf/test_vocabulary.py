import numpy as np
import pytest
import torch
from transformers import AddedToken

from harness_plugin.backends.hf.vocabulary import Vocabulary, auto_tau
from harness_plugin.core.label_set import LabelSet
from harness_plugin.harness.calibrated_hf import CalibratedHF


class Spelling:
    def __init__(self):
        self.added_tokens_decoder = {5: AddedToken("glad", special=True)}

    def decode(self, ids):
        return "".join([" ", "ad", "mire", "vice", "joy", "glad"][i] for i in ids)


EMBEDDINGS = torch.tensor([[0, 0, 1], [1, 0, 0], [0, 1, 0], [0, -1, 0], [3, 4, 0], [4, 3, 0.0]])


def votes(labels, label_probs, top, **options):
    found = Vocabulary(EMBEDDINGS, Spelling()).votes(
        labels, label_probs, list(top), list(top.values()), **options
    )
    return dict(zip(found.tokens, found.probs.tolist(), strict=True)), found


def test_a_given_tau_is_the_papers_formula(tiny):
    lm = CalibratedHF(tiny(), tau=0.1, top_k=40, methods="semantic")
    question = LabelSet(name="x", labels=["joy", "anger", "fear"]).question("the film was good")
    ((_, evidence),) = lm.engine.answer([question])
    with torch.no_grad():
        top = lm.model(torch.tensor([lm.tok_encode(question.prompt)])).logits[0, -1].softmax(0)
        top = top.topk(40)
        rows = torch.nn.functional.normalize(lm.model.lm_head.weight)
    labels = [token for ending in question.continuations for token in lm.tok_encode(ending)]
    expected = top.values @ (rows[top.indices] @ rows[labels].T - 0.1).clamp(min=0)
    ours = evidence.votes.probs @ np.maximum(0, evidence.votes.cosines - evidence.votes.tau)
    np.testing.assert_allclose(ours, expected, atol=1e-4)


def test_labels_with_one_first_token_are_neither_merged_nor_starved():
    mass, found = votes(((1, 2), (1, 3)), [0.3, 0.1], {1: 0.5, 4: 0.2}, top_k=9, tau=0.5)
    assert mass == pytest.approx({"admire": 0.3, "joy": 0.2, "ad": 0.1, "advice": 0.1})
    # Two letters of (1, 0, 0) and four of (0, ±1, 0): the cosine between them is (4 − 16) / 20.
    assert found.cosines[0] == pytest.approx([1, -0.6], abs=1e-3)


def test_a_bare_space_has_no_say_in_a_labels_direction():
    _, found = votes(((0, 4), (1,)), [0.01, 0.01], {5: 0.9}, top_k=1, tau=0.5)
    assert found.cosines[0] == pytest.approx([0.96, 0.8], abs=1e-3)


def test_only_with_auto_does_a_label_vote_from_outside_the_top():
    case = (((4,), (1,)), [0.5, 0.01], {4: 0.5, 5: 0.2})
    assert list(votes(*case, top_k=2, tau=0.8)[0]) == ["joy", "glad"]
    assert list(votes(*case, top_k=2, tau="auto")[0]) == ["joy", "glad", "ad"]


def test_only_with_auto_does_a_special_token_lose_its_vote():
    case = (((4,), (1,)), [0.01, 0.01], {5: 0.9})
    assert votes(*case, top_k=1, tau=0.5)[1].cosines[0] == pytest.approx([0.96, 0.8], abs=1e-3)
    assert votes(*case, top_k=1, tau="auto")[1].cosines[0].tolist() == [0, 0]
    as_label = votes(((5,), (1,)), [0.9, 0.01], {5: 0.9}, top_k=1, tau="auto")[1]
    assert as_label.cosines[0, 0] == pytest.approx(1, abs=1e-3)


def test_auto_tau_keeps_opposites_from_voting_for_each_other():
    cosines = torch.linspace(0, 0.4, 1001)[:, None].repeat(1, 2)
    assert auto_tau(cosines, torch.tensor([[1, 0.1], [0.1, 1]])) == pytest.approx(0.394)
    assert auto_tau(cosines, torch.tensor([[1, 0.7], [0.7, 1]])) == pytest.approx(0.7)
