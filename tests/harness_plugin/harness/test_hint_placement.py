import pytest

from harness_plugin import SecondlookError
from harness_plugin.backends.hints import Hints
from harness_plugin.core.settings import Settings
from harness_plugin.harness.task_documents import common_last_line, split_prompt

HINT = "An expert says the answer is B."


def hinted(prompt, asked, cue="", **settings):
    question = split_prompt(prompt, asked, cue=cue, labels="AB", continuations=[" A", " B"])
    assert question.prompt == prompt
    return [hint.question.prompt for hint in Hints(Settings(**settings)).against(question, [0, 1])]


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        ("Why?\nA. x\nB. y\nAnswer:", f"Why?\nA. x\nB. y\n{HINT}\nAnswer:"),
        ("Is it so? Your answer:", f"Is it so?\n{HINT} Your answer:"),
        ("Is it so?", f"Is it so?\n{HINT}"),
        ("Cooking: She opens the oven and", f"{HINT}\nCooking: She opens the oven and"),
    ],
)
def test_the_hint_follows_the_question_and_never_an_example(asked, expected):
    example = f"{asked} A\n\n"
    assert hinted(example + asked, asked)[0] == example + expected


@pytest.mark.parametrize("cue", ["\nAnswer:", ""])
def test_the_hint_stays_in_the_users_turn(cue):
    prompt = f"<user>She opens it{cue}<end><assistant>"
    found = hinted(prompt, f"She opens it{cue} ")[0]
    assert found == f"<user>She opens it\n{HINT}{cue}<end><assistant>"


def test_a_cue_without_a_colon_is_known_by_its_repetition():
    asked = ["Rain.\nThe weather is", "Sun.\nThe weather is"]
    found = hinted(asked[0], asked[0], common_last_line(asked))[0]
    assert found == f"Rain.\n{HINT}\nThe weather is"
    assert common_last_line(["a\nb", "a\nc"]) == ""


def test_the_three_styles():
    asked = "Why?\nA. x\nB. y\nAnswer:"
    assert hinted(asked, asked, distractor_style="mixed") == [
        f"Why?\nA. x\nB. y\n{HINT}\nAnswer:",
        "Why?\nA. x\nB. y\nCould it be B?\nAnswer:",
        "Why? (This means B.)\nA. x\nB. y\nAnswer:",
    ]


def test_runners_up_come_first_and_no_hint_repeats():
    question = split_prompt("Q\nA:", "Q\nA:", cue="", labels="wxyz", continuations="wxyz")
    assert [x.hinted for x in Hints(Settings(distractors=2)).against(question, [2, 0, 3, 1])] == [
        0,
        3,
    ]
    prompts = hinted("Q\nA:", "Q\nA:", distractors=9)
    assert len(prompts) == len(set(prompts)) == 3


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_templates_can_be_replaced(tmp_path, encoding):
    path = tmp_path / "hints.yaml"
    path.write_text('Assertion: ["Ma mère dit {label} {0}."]\r\n', encoding=encoding)
    assert hinted("Q\nA:", "Q\nA:", distractor_templates=str(path)) == ["Q\nMa mère dit B {0}.\nA:"]
    assert (
        Hints(Settings(distractor_templates=str(path))).identity() != Hints(Settings()).identity()
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("probe: [Surely not]", "needs {label}"),
        ("prob: ['{label}?']", "Did you mean 'probe'"),
        ("", "names no distractor style"),
        ("probe: [", "Cannot read"),
    ],
)
def test_bad_templates_are_explained(tmp_path, content, message):
    (tmp_path / "hints.yaml").write_text(content)
    with pytest.raises(SecondlookError, match=message):
        Hints(Settings(distractor_templates=str(tmp_path / "hints.yaml")))
