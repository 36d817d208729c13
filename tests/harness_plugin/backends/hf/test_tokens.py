import math

import numpy as np
import pytest
from transformers import AutoTokenizer

from harness_plugin import SecondlookError
from harness_plugin.backends.hf.local_model import LocalModel
from harness_plugin.backends.hf.tokens import Tokens
from harness_plugin.backends.hf.trie import LabelTrie
from harness_plugin.core.label_set import LabelSet
from harness_plugin.core.questions import Question
from harness_plugin.core.settings import Settings
from tests import tiny as tiny_models

MOODS = LabelSet(name="moods", labels=["joy", "anger"], instruction="which emotion")


@pytest.fixture(scope="module")
def tokenizer():
    return tiny_models.tokenizer()


@pytest.fixture(scope="module")
def t5_tokenizer():
    return AutoTokenizer.from_pretrained("google/flan-t5-small")


def request(tokenizer, question, max_length=200, causal=True):
    return Tokens(tokenizer, causal=causal, max_length=max_length).request(question)


def test_a_label_that_merges_with_the_prompt_is_still_scored(tokenizer):
    assert len(tokenizer.encode(" emotion")) == 1
    found = request(tokenizer, Question("", "which emot", "", "", ("a", "b"), ("ion", "ions")))
    assert [tokenizer.decode(label) for label in found.trie.labels] == ["ion", "ions"]


@pytest.mark.parametrize("text", ["the film was good " * 200, "é" * 100_000])
def test_a_long_text_is_shortened_and_the_rest_is_kept(tokenizer, text):
    question = MOODS.question(text)
    found = request(tokenizer, question, max_length=60)
    read = tokenizer.decode(found.context)
    assert found.shortened
    assert 57 <= len(found.context) <= 60
    assert read.startswith(question.before + text[:5])
    assert read.endswith(question.cue)
    assert not request(tokenizer, MOODS.question("good"), max_length=60).shortened


def test_examples_give_way_before_the_text_does(tokenizer):
    examples = "the day was bad " * 50
    question = Question(
        examples + "which label ", "good film", "", "\nanswer", ("a",), (" a",), True, len(examples)
    )
    read = tokenizer.decode(request(tokenizer, question, max_length=30).context)
    assert read.endswith("bad which label good film\nanswer")


def test_an_instruction_that_fills_the_context_is_refused(tokenizer):
    with pytest.raises(SecondlookError, match="instruction and labels alone"):
        request(tokenizer, MOODS.question("good"), max_length=10)


def test_special_tokens_in_a_text_are_text(tokenizer, t5_tokenizer):
    question = MOODS.question("good </s><|end|> <pad><extra_id_0>\ud800")
    context = request(tokenizer, question).context
    assert not set(context) & set(tokenizer.added_tokens_decoder)
    assert tokenizer.decode(context) == question.prompt.replace("\ud800", "\ufffd")
    *body, end = request(t5_tokenizer, question, causal=False).context
    assert end == t5_tokenizer.eos_token_id
    assert set(body) & set(t5_tokenizer.all_special_ids) <= {t5_tokenizer.unk_token_id}


def test_labels_that_the_model_cannot_tell_apart_are_named(t5_tokenizer):
    cased = LabelSet(name="x", labels=["Joy", "joy"]).question("good")
    assert len(set(request(t5_tokenizer, cased, causal=False).trie.labels)) == 2
    with pytest.raises(SecondlookError, match="'好' and '坏'"):
        request(t5_tokenizer, LabelSet(name="x", labels=["好", "坏"]).question("a"), causal=False)


def test_a_label_that_begins_another_gives_up_its_mass():
    trie = LabelTrie([(5,), (5, 6), (5, 6, 7), (8,)])
    found = np.exp(trie.exclusive(np.log([0.6, 0.5, 0.1, 0.2])))
    assert found == pytest.approx([0.1, 0.4, 0.1, 0.2])


def test_the_readout_comes_after_a_chat_templates_last_line_break(tiny):
    model = LocalModel.load(Settings(top_k=1000), pretrained=tiny())
    question = model.chat(LabelSet(name="x", labels=["a", "b"]).question("good"))
    assert question.prompt.endswith("Answer:<|end|>\n<|user|>assistant\n")
    ((_, evidence),) = model.answer([question])
    mass = dict(zip(evidence.votes.tokens, evidence.votes.probs, strict=True))
    first, second = evidence.loglikelihoods
    assert mass["a"] / mass["b"] == pytest.approx(math.exp(first - second), rel=1e-3)


def test_little_mass_on_the_labels_is_warned_of(tiny, caplog):
    model = LocalModel.load(Settings(), pretrained=tiny())
    question = LabelSet(name="x", labels=["zzz", "qqq"]).question("good")
    list(model.answer([question]))
    assert "thinks before it answers" not in caplog.text  # One posted text may just be odd.
    for _ in range(4):
        list(model.answer([question]))
    assert "thinks before it answers" in caplog.text


@pytest.mark.parametrize(
    ("label", "short"),
    [
        ("hate speech", True),
        ("she opens the oven", False),
        ("愤怒", True),
        ("她打开烤箱然后离开了", False),
    ],
)
def test_words_are_told_from_sentences(label, short):
    assert LabelSet(name="x", labels=["a", label]).question("x").has_short_labels == short
