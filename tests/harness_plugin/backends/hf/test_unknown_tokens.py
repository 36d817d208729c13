"""What flan-t5's tokenizer cannot read is never accepted in silence."""

import pytest
import transformers

from harness_plugin import Classifier, SecondlookError
from harness_plugin.backends.hf.tokens import Tokens
from harness_plugin.core.label_set import LabelSet
from tests.tiny import ARCHITECTURES, tokenizer

FOREIGN = ["谢谢你的帮助", "お前は本当に馬鹿だ", "ขอบคุณมากครับ", "غبي", "멍청이", "You are 蠢货"]
READABLE = ["You are a useless idiot.", "Thanks to Mr 李 for the second step, it fixed {it}."]
TONE = LabelSet(name="tone", labels=["kind", "rude"])


@pytest.fixture(scope="module")
def t5_tokenizer():
    return transformers.AutoTokenizer.from_pretrained("google/flan-t5-small")


@pytest.fixture(scope="module")
def model(t5_tokenizer, tmp_path_factory):
    """A tiny T5 with the real tokenizer."""
    folder = tmp_path_factory.mktemp("t5")
    config = transformers.T5Config(vocab_size=len(t5_tokenizer), **ARCHITECTURES["t5"][1])
    transformers.T5ForConditionalGeneration(config).save_pretrained(folder)
    t5_tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def accepting(model):
    return Classifier(TONE, model=model, review_rate=0, audit_rate=0, methods="softmax")


def test_an_unreadable_text_goes_to_review_and_the_run_names_a_model(accepting, caplog):
    found = accepting.score(FOREIGN + READABLE)
    assert [x.reason for x in found] == ["unreadable"] * len(FOREIGN) + [None] * len(READABLE)
    assert found[0].evidence.unreadable == "The model has no tokens for 100% of this text."
    assert caplog.text.count("Qwen/Qwen3-1.7B") == 1


def test_a_text_that_was_not_read_whole_goes_to_review(accepting):
    threat = "You are a useless idiot and I will hurt you."
    long, short = accepting.score(["I love this recipe, thank you so much. " * 80 + threat, threat])
    assert (long.route, long.reason, short.route) == ("review", "not read whole", "accept")


def test_an_emoji_that_the_tokenizer_lacks_is_given_by_its_name(t5_tokenizer, accepting):
    texts = {"❤️": "(red heart)", "🖕": "(middle finger)", "You are 💩": "You are (pile of poo)"}
    tokens = Tokens(t5_tokenizer, causal=False, max_length=512)
    named = tokens.requests([TONE.question(text) for text in texts.values()])
    assert tokens.requests([TONE.question(text) for text in texts]) == named
    found = accepting.score(texts)
    assert [(x.text, x.route) for x in found] == [(text, "accept") for text in texts]
    assert len({x.confidence for x in found}) == len(texts)


def test_an_emoji_that_the_tokenizer_has_stays():
    words, question = tokenizer(), TONE.question("You are 💩")
    request = Tokens(words, causal=True, max_length=512).request(question)
    assert (words.decode(request.context), request.unreadable) == (question.prompt, None)


@pytest.mark.parametrize("label", ["辱骂", "😡", "urážka"])
def test_a_label_that_the_model_cannot_say_is_refused_before_any_text(model, label):
    with pytest.raises(SecondlookError, match=f"no tokens for some characters of '{label}'"):
        Classifier(["kind", label], model=model)


def test_such_a_label_works_with_an_answer(model):
    labels = LabelSet(name="x", labels=["kind", {"name": "辱骂", "answer": "rude"}])
    assert Classifier(labels, model=model).score(["hello"])[0].labels == ["kind", "辱骂"]
