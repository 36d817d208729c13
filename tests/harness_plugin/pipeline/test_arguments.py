import pytest

from harness_plugin import LabelSet, SecondlookError
from harness_plugin.pipeline.arguments import from_names, gold_map, instructed, model_arguments


def test_model_arguments_are_typed_and_may_hold_commas():
    text = "top_k=5, tau=0.5,add_bos_token=True,system=Be brief, please,"
    text += 'revision="12",extra_body={"a":1,"b":2},'
    assert model_arguments(text) == {
        "top_k": 5,
        "tau": 0.5,
        "add_bos_token": True,
        "system": "Be brief, please",
        "revision": "12",
        "extra_body": {"a": 1, "b": 2},
    }
    assert model_arguments('{"top_k": 5}') == {"top_k": 5}
    assert model_arguments("") == {}


@pytest.mark.parametrize("text", ["gpt2", "a=1,a=2", "{top_k: 5}", "=1"])
def test_bad_model_arguments_are_refused(text):
    with pytest.raises(SecondlookError, match="--model-args"):
        model_arguments(text)


def test_a_gold_map_is_pairs():
    assert gold_map("0=fine, 1 = hate speech") == {"0": "fine", "1": "hate speech"}
    with pytest.raises(SecondlookError, match="not a pair"):
        gold_map("fine,toxic")


def test_the_same_labels_for_another_question_are_another_task():
    assert from_names([" spam", "fine ", ""]).name == "spam-fine"
    rude, spam = (from_names(["yes", "no"], question) for question in ("Rude?", "Spam?"))
    assert rude.name != spam.name and rude.question("x").prompt.startswith("Rude?")
    long = ["a" * 50, "b"], ["a" * 50, "c"]
    assert len({from_names(names).name for names in long}) == 2


@pytest.mark.parametrize(
    ("names", "message"), [(["a"], "at least two"), (["a", "a "], "called 'a'")]
)
def test_bad_labels_are_refused(names, message):
    with pytest.raises(SecondlookError, match=message):
        from_names(names)


def test_an_instruction_is_never_dropped_silently():
    fixed = LabelSet(name="x", labels=("a", "b"), template="{text}\nAnswer:")
    with pytest.raises(SecondlookError, match=r"no \{instruction\}"):
        instructed(fixed, "Which?")
