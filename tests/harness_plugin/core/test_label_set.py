import pytest
from pydantic import ValidationError

from harness_plugin import LabelSet

REPLY = "{instruction}\nPost: {fields.parent}\n{labels}\nReply: {text} ({fields.likes})\nAnswer:"


def with_template(template):
    return LabelSet(name="t", labels=("a", "b"), instruction="Which?", template=template)


def test_fields_reach_the_model_as_part_of_the_plain_text():
    label_set = with_template(REPLY)
    question = label_set.question(label_set.passage("{labels}", {"parent": "{text}", "likes": 3}))
    assert question.prompt == "Which?\nPost: {text}\nOptions: a, b\nReply: {labels} (3)\nAnswer:"
    assert (question.before, question.after, question.cue) == ("Which?\nPost: ", ")", "\nAnswer:")
    assert label_set.template_fields == ["parent", "likes"]
    assert label_set.passage("x", {"parent": None}) == "\nOptions: a, b\nReply: x ("


def test_the_fingerprint_follows_the_fields_and_the_words_between_them():
    templates = [REPLY, REPLY.replace("parent", "title"), REPLY.replace("Reply", "Comment")]
    assert len({with_template(template).fingerprint() for template in templates}) == 3


def test_other_braces_stay_as_they_were_in_release_0_1():
    label_set = with_template('{parent} {{x}} {"a": 1} {0} {text} {labels\nAnswer:')
    assert label_set.passage("hi", {"parent": "p"}) == "hi"
    assert label_set.question("hi").prompt == '{parent} {{x}} {"a": 1} {0} hi {labels\nAnswer:'
    assert label_set.fingerprint() == "b0dd82f036040369"


def test_a_field_cannot_stand_on_the_line_of_the_answer_cue():
    with pytest.raises(ValidationError, match="after the text and any fields"):
        with_template("{text}\n{fields.who} says:")


def test_a_bare_template_is_only_the_text():
    assert with_template("{text}").question("hi").prompt == "hi"
