"""Answers and confidences that a model puts into words. Whatever is unclear is left unread."""

import json
import re
from collections.abc import Sequence
from typing import Any

from harness_plugin.backends.openai.label_spelling import Spelling
from harness_plugin.core.records import Stated

_THOUGHT = re.compile(r"\A.*</think>|<think>.*\Z", re.DOTALL)
_LEAD_IN = re.compile(
    r"\A[\s*_#]*(?:the\s+)?(?:(?:correct|best|final|right)\s+)?(?:answer|label|option|choice)\b"
    r"(?:\s+is\b)?[\s*_]*:?",
    re.IGNORECASE,
)
_ALTERNATIVE = re.compile(r"[\s*_\"')]*(?:,|/|\||or\b|and\b)+\s*(?:or\b|and\b)?", re.IGNORECASE)
_ANSWER_FIELD = re.compile(r"\banswer[\"'*_\s]*[:=]\s*(?=([^\n]*))", re.IGNORECASE)
_CONFIDENCE_FIELD = re.compile(r"\bconfidence[\"'*_\s]*[:=][\"'*_\s]*([^\n\"'*}]*)", re.IGNORECASE)
_EXCUSE = re.compile(
    r"\s*(sorry|unfortunately|as an ai|i['’]m\b|i (am|can|cannot|won|will not|apologi[sz]e)\b)",
    re.IGNORECASE,
)
_NUMBER = re.compile(
    r"(?P<number>[0-9]*[.,]?[0-9]+)\s*"
    r"(?:(?P<percent>%|percent)|(?:/|out of)\s*(?P<scale>[0-9]+))?"
    r"\s*(?:$|[.,;](?![0-9])|\()"
)


def instruction(answers: Sequence[str]) -> str:
    return (
        f'\n\nReply only with JSON: {{"answer": "<{" | ".join(answers)}>", '
        '"confidence": <chance that it is right, 0 to 100>}'
    )


def response_format(answers: Sequence[str]) -> dict[str, Any]:
    """Holds the reply to the instruction, on servers that enforce a schema."""
    fields = {
        "answer": {"type": "string", "enum": list(dict.fromkeys(answers))},
        "confidence": {"type": "integer", "minimum": 0, "maximum": 100},
    }
    schema = {
        "type": "object",
        "properties": fields,
        "required": list(fields),
        "additionalProperties": False,
    }
    return {
        "type": "json_schema",
        "json_schema": {"name": "answer", "strict": True, "schema": schema},
    }


def is_excuse(text: str) -> bool:
    """Whether a reply opens as an English refusal does. Most servers do not mark one."""
    return bool(_EXCUSE.match(text))


def read_answer(text: str, spelling: Spelling) -> int | None:
    """The label that the reply opens with. One that is merely mentioned, as in "not spam", or
    offered beside another, as in "yes or no", is no answer."""
    if text in spelling.answers:
        return spelling.answers.index(text)
    text = _THOUGHT.sub("", text)
    match = spelling.match(text)
    if match.said is None:
        match = spelling.match(_LEAD_IN.sub("", text))
    if match.said is None or re.match(r"[-'’]\w|\?", match.rest):
        return None
    if len(spelling.answers[match.said]) == 1 and re.match(r" +[a-z]", match.rest):
        return None  # "A good answer would be", "I cannot say"
    joined = _ALTERNATIVE.match(match.rest)
    if joined and spelling.match(match.rest[joined.end() :]).said not in (None, match.said):
        return None
    return match.said


def read_stated(text: str, spelling: Spelling, cut: bool = False) -> Stated | None:
    """Read the JSON that was asked for, or lines such as "Answer: B" and "Confidence: 80%"."""
    if cut and re.search(r"[0-9][.,]?\Z", text):
        return None  # "8" may be the start of "85"
    said, numbers = _fields(_THOUGHT.sub("", text))
    answers = {read_answer(field, spelling) for field in said}
    confidences = {_read_confidence(field) for field in numbers}
    if len(answers) != 1 or len(confidences) != 1:
        return None
    answer, confidence = answers.pop(), confidences.pop()
    if answer is None or confidence is None:
        return None
    return Stated(answer=answer, confidence=confidence)


def _fields(text: str) -> tuple[list[str], list[str]]:
    """Everything that the reply gives as its answer, and as its confidence."""
    try:
        pairs = json.loads(text[text.index("{") : text.rindex("}") + 1], object_pairs_hook=list)
    except (ValueError, RecursionError):
        return _ANSWER_FIELD.findall(text) or [text], _CONFIDENCE_FIELD.findall(text)
    return (
        [str(value) for name, value in pairs if name.lower() == "answer"],
        [str(value) for name, value in pairs if name.lower() == "confidence"],
    )


def _read_confidence(field: str) -> float | None:
    found = _NUMBER.match(field.strip())
    if not found:
        return None
    digits = found["number"].replace(",", ".")
    number = float(digits)
    # The scale that was asked for is 0 to 100, but "0.9" can only be meant as a probability.
    as_probability = "." in digits and number <= 1 and not found["percent"]
    scale = float(found["scale"] or (1 if as_probability else 100))
    return number / scale if scale and number <= scale else None
