import numpy as np
import pytest
import torch
import transformers

from harness_plugin import Classifier
from harness_plugin.backends.hf.sentence_encoder import SentenceEncoder
from tests.tiny import SIZES, WORDS, tokenizer


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    path = tmp_path_factory.mktemp("encoder")
    tokenizer().save_pretrained(path)
    torch.manual_seed(0)
    config = transformers.BertConfig(vocab_size=len(tokenizer()), **SIZES)
    transformers.BertModel(config).save_pretrained(path)
    return str(path)


def test_its_states_are_those_of_each_text_alone(encoder):
    texts = ["a good day", "the film was not good and the day was bad"]
    found = Classifier(["joy", "anger"], model=encoder).score(texts)
    model = transformers.AutoModel.from_pretrained(encoder)
    for text, p in zip(texts, found, strict=True):
        last = model(**tokenizer()(text, return_tensors="pt")).last_hidden_state[0].detach()
        expected = torch.cat([last.mean(dim=0), last.amax(dim=0)])
        np.testing.assert_allclose(p.evidence.hidden[:64], expected, atol=5e-3)


def test_nothing_is_accepted_until_it_has_learned_the_labels(encoder):
    random = np.random.default_rng(0)
    texts = [" ".join(random.choice(WORDS.split()[:16], 5)) for _ in range(120)]
    texts = [f"{text} {'rude' if i % 3 == 0 else 'day'}" for i, text in enumerate(texts)]
    gold = ["insult" if "rude" in text else "fine" for text in texts]
    classifier = Classifier(["fine", "insult"], model=encoder, review_rate=0, audit_rate=0)
    guessed = classifier.score(texts)
    assert {p.reason for p in guessed} == {"needs labels"}
    assert len({p.confidence for p in guessed}) > 100, "they can be put in order"
    learned = classifier.score(texts, gold=gold)
    assert {p.method for p in learned} == {"fused"}
    assert np.mean([p.label in p.gold and p.route == "accept" for p in learned]) > 0.9


def test_a_real_encoder_guesses_by_meaning():
    classifier = Classifier(["sport", "cooking"], model="sentence-transformers/all-MiniLM-L6-v2")
    found = classifier.score(["Our team won the match.", "Fry the onions in butter."])
    assert [p.label for p in found] == ["sport", "cooking"]


def test_a_short_text_is_not_padded_to_a_long_ones_length(encoder, monkeypatch):
    classifier, shapes = Classifier(["joy", "anger"], model=encoder), []
    classifier.score(["the labels are read first"])
    forward = SentenceEncoder._forward

    def noting(self, inputs):
        shapes.append(inputs["input_ids"].shape)
        return forward(self, inputs)

    monkeypatch.setattr(SentenceEncoder, "_forward", noting)
    classifier.score(["a good day", "the day was good " * 15, "a bad film"])
    assert [texts for texts, _ in shapes] == [1, 2] and shapes[1][1] < 10
