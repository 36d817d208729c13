import numpy as np
import pytest

from harness_plugin.core.label_set import LabelSet
from harness_plugin.core.questions import Question

TREE = {
    "": {"Joy": 0.4, " love": 0.2, "gr": 0.15, "joy": 0.1, "no such token": 0.05},
    "gr": {"ief": 0.8, "ey": 0.2},
}


def test_votes_against_the_output_embeddings(serve, load, ask, tiny):
    import transformers

    model = load(serve(lambda prompt: TREE), embeddings=tiny("llama"), methods="semantic", tau=0.3)
    [evidence] = ask(model, "text", labels=("joy", "grief"))
    votes = evidence.votes
    cast = {token: p for token, p in zip(votes.tokens, votes.probs, strict=True) if p > 1e-9}
    assert list(cast)[:3] == ["joy", " love", "grief"]
    assert list(cast.values())[:3] == pytest.approx([0.5, 0.2, 0.12])
    assert "no such token" not in cast and votes.tau == 0.3

    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny("llama"))
    head = transformers.AutoModelForCausalLM.from_pretrained(tiny("llama")).lm_head.weight
    rows = head.detach().numpy() / np.linalg.norm(head.detach().numpy(), axis=1, keepdims=True)
    pieces = tokenizer.encode("joy")
    joy = sum(len(tokenizer.decode(piece)) * rows[piece] for piece in pieces)
    [love] = rows[tokenizer.encode(" love")]
    assert votes.cosines[1, 0] == pytest.approx(love @ joy / np.linalg.norm(joy), abs=0.01)
    assert votes.cosines[0, 0] == pytest.approx(1, abs=0.01)
    assert model.source(LabelSet(name="t", labels=["a", "b"]).fingerprint()).settings["tau"] == 0.3


def test_lettered_choices_have_no_votes(serve, load, tiny):
    model = load(serve(lambda prompt: {"": {"B": 0.6, "A": 0.3}}), embeddings=tiny("llama"))
    endings = ("sits down and reads a book.", "flies away over the hill.")
    [(_, evidence)] = model.answer([Question("", "He", "", "", endings, endings)])
    assert np.exp(evidence.loglikelihoods) == pytest.approx([0.3, 0.6])
    assert evidence.votes is None and "lettered" in evidence.missing["semantic"]
