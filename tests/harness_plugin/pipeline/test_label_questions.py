"""Labels with questions of their own, from the command line to the model."""

from pathlib import Path

import numpy as np
import pytest

from harness_plugin import Classifier, LabelSet, SecondlookError, read_predictions, tasks
from harness_plugin.backends.hf.tree import TreeRunner
from harness_plugin.files.label_set_file import checked_label_set
from harness_plugin.pipeline.arguments import choose_label_set, from_names
from tests.fake_server import prompt_of

QUESTIONS = {x.name: x.question for x in tasks.label_set("moderation").labels}
TEXTS = ["a good day", "you are rude " * 20, "a good film and a bad day"]


def questions(label_set):
    return {label.name: label.question for label in label_set.labels if label.question}


@pytest.mark.parametrize(
    ("names", "harmless", "taken"),
    [
        ("fine,spam,insult", "fine", {"spam": "spam", "insult": "insult"}),
        ("Toxic,Not toxic", "Not toxic", {"Toxic": "insult"}),
        ("ok,toxic,insult,hate_speech", "ok", {"insult": "insult", "hate_speech": "hate"}),
        ("praise,spam", None, {}),
        ("fine,boring", None, {}),
    ],
)
def test_known_names_take_the_bundled_questions(names, harmless, taken):
    label_set = from_names(names.split(","))
    assert label_set.harmless == harmless
    assert questions(label_set) == {name: QUESTIONS[known] for name, known in taken.items()}


def test_an_instruction_is_one_multiple_choice_question():
    asked = from_names(["fine", "spam"], "Which label fits the text best?")
    assert asked.fingerprint() == LabelSet(name="a", labels=["fine", "spam"]).fingerprint()
    assert not choose_label_set(None, "moderation", None, "Which?").question("").parts


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"labels": ["a", "b", {"name": "c", "question": "C?"}]}, "name it as harmless"),
        ({"harmless": "c"}, "Give it no question"),
        ({"template": "{text}\nAnswer:"}, "needs {instruction}"),
    ],
)
def test_questions_that_cannot_be_asked_are_refused(fields, message):
    given = {"name": "t", "labels": ["a", {"name": "c", "question": "C?"}]} | fields
    with pytest.raises(SecondlookError, match=message):
        checked_label_set(given, "file")


def test_score_says_what_it_asks_and_warns_of_an_implausible_mix(score, server):
    server.model = lambda prompt: {"": {"Yes": 0.6 if "off topic" in prompt else 0.1, "No": 0.3}}
    Path("in.txt").write_text("\n".join(f"This is comment number {i}." for i in range(20)))
    arguments = server.options[-1].replace("methods=softmax,", "")
    said = score("in.txt", "--labels", "fine,spam,off_topic", *server.options[2:-1], arguments)
    assert f'For spam, the model is asked: "{QUESTIONS["spam"]}"' in said
    assert 'only asked: "Is this comment off topic?" It will do better with a question' in said
    assert "Warning: the model calls only 0" in said and "misunderstands 'off_topic'" in said
    assert "Left out" not in said
    assert not any("expert" in prompt_of(body) for body in server.asked), "nothing reads hints"
    p = next(read_predictions("out.jsonl"))
    assert p.scores == pytest.approx({"spam": 1 / 4, "off_topic": 2 / 3}, abs=1e-5)


@pytest.mark.parametrize(("kind", "chat"), [("llama", False), ("llama", True), ("t5", False)])
def test_each_question_is_answered_as_if_it_were_asked_alone(tiny, kind, chat):
    options = {"model": tiny(kind), "apply_chat_template": chat, "distractors": 2}
    together = Classifier(["fine", "spam", "threat"], **options).score(TEXTS)
    template = "Comment: {text}\n{instruction}\nOPTIONS:\n- Yes\n- No\nAnswer:"
    alone = LabelSet(name="t", labels=["No", "Yes"], template=template)
    expected = Classifier(alone, instruction=QUESTIONS["threat"], **options).score(TEXTS)
    for p, own in zip(together, expected, strict=True):
        assert p.scores["threat"] == pytest.approx(own.methods["softmax"].probs[1], abs=1e-4)
        evidence = p.evidence.questions[2]
        np.testing.assert_allclose(evidence.features, own.evidence.features, atol=1e-2)
        hinted = [[x.confidence for x in e.distracted] for e in (evidence, own.evidence)]
        assert hinted[0] == pytest.approx(hinted[1], abs=1e-4)


def test_a_decoder_reads_the_text_once_for_all_questions(tiny, monkeypatch):
    classifier, counts = Classifier(tasks.label_set("moderation"), model=tiny()), []
    classifier.score(["first"])
    forward = TreeRunner.forward

    def counting(runner, current, *rest):
        counts.append(len(current.active))
        return forward(runner, current, *rest)

    monkeypatch.setattr(TreeRunner, "forward", counting)
    classifier.score(["a good day"])
    classifier.score(["a good day" + " and" * 200])
    assert counts[1] - counts[0] == 200
