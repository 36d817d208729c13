"""A question as one user's turn, in a form whose answer can be read from top tokens."""

import math
import re
import string
from dataclasses import replace

from harness_plugin.backends.openai import stated_answers
from harness_plugin.core.questions import Question

_LONGEST_SPELLED = 4  # words
_SAID_UNPROMPTED = {"yes", "no", "true", "false"}
_SHORTEST_TEXT = 16
# A server reads these as control tokens wherever they stand, and has no switch against it.
_SPECIAL = re.compile(
    r"<(?=[|｜][^<>\s]{1,40}>|/?(?:s|bos|eos|think|start_of_turn|end_of_turn)>)"
    r"|\[(?=/?(?:INST|SYSTEM_PROMPT)\])"
)


def pose(question: Question, choices: str) -> Question:
    """The question to send. Its continuations are the answers as a reply would begin."""
    if question.plain_text:
        question = replace(question, text=_SPECIAL.sub("\\g<0>\u200b", question.text))
    answers = tuple(answer.strip() for answer in question.continuations)
    if choices == "lettered" or (choices == "auto" and not _can_be_spelled(question, answers)):
        return _letter(question, answers)
    return replace(question, continuations=answers)


def is_lettered(question: Question, posed: Question) -> bool:
    return question.after != posed.after


def stating_prompt(question: Question) -> str:
    """Ask for the answer and a confidence."""
    asked = question.before + question.text + question.after + _meaningful(question.cue)
    return asked + stated_answers.instruction(question.continuations)


def shorten(question: Question) -> Question | None:
    """Cut a third off the few-shot examples, or out of the text's middle, whichever is longer.
    The text's end stays, since in some of lm-eval's tasks it holds the question."""
    if question.examples > len(question.text):
        cut = math.ceil(question.examples / 3)
        return replace(question, before=question.before[cut:], examples=question.examples - cut)
    if len(question.text) <= _SHORTEST_TEXT:
        return None
    third = len(question.text) // 3
    return replace(question, text=f"{question.text[:third]} … {question.text[-third:]}")


def _can_be_spelled(question: Question, answers: tuple[str, ...]) -> bool:
    """A model says only short answers that it has been shown. Other scripts than Latin are
    split inside characters, and servers disagree on how to report such tokens."""
    # A label set's questions must all take one form, whatever words a text happens to contain.
    shown = (replace(question, text="") if question.plain_text else question).prompt.lower()
    return len(set(answers)) == len(answers) and all(
        0 < len(answer.split()) <= _LONGEST_SPELLED
        and max(answer) < "\u0250"
        and (
            answer.lower() in _SAID_UNPROMPTED
            or re.search(rf"(?<!\w){re.escape(answer.lower())}(?!\w)", shown)
        )
        for answer in answers
    )


def _letter(question: Question, answers: tuple[str, ...]) -> Question:
    if len(answers) <= len(string.ascii_uppercase):
        kind, keys = "letter", tuple(string.ascii_uppercase[: len(answers)])
    else:
        kind, keys = "number", tuple(str(number + 1) for number in range(len(answers)))
    ask = "Which answer is right?" if (question.after + question.cue).strip() else "What follows?"
    listed = "".join(
        f"\n{key}. {' '.join(answer.split())}" for key, answer in zip(keys, answers, strict=True)
    )
    return replace(
        question,
        after=f"{question.after}{_meaningful(question.cue)}\n\n{ask}{listed}",
        cue=f"\nAnswer with the {kind} only:",
        continuations=keys,
    )


def _meaningful(cue: str) -> str:
    """Drop a bare "Answer:" where other words follow it, but keep a cue that asks something."""
    return "" if re.fullmatch(r"\s*\w+( with the \w+ only)?:\s*", cue) else cue
