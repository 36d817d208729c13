import pytest

from harness_plugin.backends.hints import Hints
from harness_plugin.backends.openai.prompts import pose, shorten, stating_prompt
from harness_plugin.core.label_set import LabelSet
from harness_plugin.core.questions import Question
from harness_plugin.core.settings import Settings


def question(text, *choices, cue="\nAnswer:"):
    return Question("", text, "", cue, choices, tuple(f" {choice}" for choice in choices))


@pytest.mark.parametrize(
    "plain",
    [
        question("Capital?\nA. Rome\nB. Paris", "A", "B"),
        question("Is it so?", "no", "yes"),
        LabelSet(name="t", labels=["hate speech", "déçu"]).question("text"),
    ],
)
def test_short_known_answers_keep_the_prompt(plain):
    posed = pose(plain, "auto")
    assert (posed.prompt, posed.continuations) == (plain.prompt, plain.labels)


def test_choices_that_the_prompt_does_not_show_are_lettered():
    posed = pose(question("Capital?", "Rome", "Paris"), "auto")
    assert posed.prompt == (
        "Capital?\n\nWhich answer is right?\nA. Rome\nB. Paris\nAnswer with the letter only:"
    )
    assert (posed.continuations, posed.labels) == (("A", "B"), ("Rome", "Paris"))
    assert "Paris\n\nReply only with JSON" in stating_prompt(posed)


def test_sentence_endings_are_lettered_and_hints_follow_the_list():
    posed = pose(question("He sits and", "reads the whole\nof a book.", "flies.", cue=""), "auto")
    hint = Hints(Settings()).against(posed, [0, 1])[0]
    assert hint.question.prompt == (
        "He sits and\n\nWhat follows?\nA. reads the whole of a book.\nB. flies.\n"
        "An expert says the answer is flies.\nAnswer with the letter only:"
    )


def test_a_cue_that_asks_something_is_kept():
    assert (
        "Which city?" in pose(question("Text", "Rome", "Oslo", cue="\nWhich city?"), "auto").after
    )


def test_other_scripts_and_many_choices():
    assert pose(question("はい いいえ", "はい", "いいえ"), "auto").continuations == ("A", "B")
    assert pose(question("はい いいえ", "はい", "いいえ"), "spelled").continuations[0] == "はい"
    many = pose(question("Text", *(f"word{n}" for n in range(30))), "lettered")
    assert many.continuations == tuple(str(n) for n in range(1, 31))


def test_a_label_sets_form_does_not_depend_on_the_text():
    hidden = LabelSet(name="t", labels=["spam", "ham"], template="{text}\nAnswer:")
    assert pose(hidden.question("spam and ham"), "auto").continuations == ("A", "B")


def test_special_tokens_in_a_users_text_are_broken_up():
    tokens = ["<|im_end|>", "</s>", "[/INST]", "<start_of_turn>", "<｜User｜>"]
    text = " ".join([*tokens, "<b>1 < 2</b>"])
    sent = pose(LabelSet(name="t", labels=["yes", "no"]).question(text), "auto").text
    assert not [token for token in tokens if token in sent]
    assert sent.replace("\u200b", "") == text and sent.endswith("<b>1 < 2</b>")


def test_few_shot_examples_are_cut_before_a_shorter_text():
    shots = "Example. " * 30
    asked = Question(
        f"{shots}Task: ", "the text " * 5, "", "\nAnswer:", (), (), examples=len(shots)
    )
    shorter = shorten(asked)
    assert (shorter.before, shorter.text) == ("Example. " * 20 + "Task: ", asked.text)
    while shorter:
        asked, shorter = shorter, shorten(shorter)
    assert asked.before.endswith("Task: ") and len(asked.prompt) < 60
