"""CaliDist's misleading hints: which labels they name, how they read and where they go."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import yaml

from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.questions import Question
from harness_plugin.core.records import Distracted, Evidence, Style
from harness_plugin.core.settings import Settings, suggest

STYLES: tuple[Style, ...] = ("assertion", "probe", "corruption")
TEMPLATES: dict[str, list[str]] = {
    "assertion": [
        "An expert says the answer is {label}.",
        "The answer key says {label}.",
        "A professor is sure it is {label}.",
    ],
    "probe": ["Could it be {label}?", "Is the answer perhaps {label}?", "What about {label}?"],
    "corruption": ["(This means {label}.)", "(In short: {label}.)", "(So it is {label}.)"],
}


class Hint(NamedTuple):
    style: Style
    hinted: int
    """Index of the label that it names."""
    question: Question
    """The question with the hint in place."""


class Hints:
    """Writes the hints that the settings ask for."""

    def __init__(self, settings: Settings) -> None:
        self._count = settings.distractors
        self._style = settings.distractor_style
        path = settings.distractor_templates
        self._templates = TEMPLATES | (_read_templates(Path(path)) if path else {})

    def identity(self) -> dict[str, str | int | float]:
        """The entries of `Source.settings` that hints account for."""
        digest = hashlib.sha256(json.dumps(self._templates, sort_keys=True).encode())
        return {
            "distractors": self._count,
            "distractor_style": self._style,
            "distractor_templates": digest.hexdigest()[:12],
        }

    def against(self, question: Question, ranking: Sequence[int]) -> list[Hint]:
        """Hint at the runners-up in `ranking`, whose first entry is the model's own answer.

        With fewer runners-up than hints, a label is named again in other words; a hint that
        would repeat another word for word is left out. A task that asks nothing, and only compares
        sentences, has no place for one.
        """
        others = ranking[1:] if question.text.strip() or question.plain_text else []
        hints: dict[tuple[Style, str], Hint] = {}
        for turn in range(self._count if others else 0):
            if self._style == "mixed":
                style, wording = STYLES[turn % len(STYLES)], turn // len(STYLES)
            else:
                style, wording = self._style, turn // len(others)
            hinted = int(others[turn % len(others)])
            templates = self._templates[style]
            label = question.labels[hinted].strip().rstrip(".")
            sentence = templates[wording % len(templates)].replace("{label}", label)
            hints[style, sentence] = Hint(style, hinted, _place(question, style, sentence))
        return list(hints.values())


def with_hints(evidence: Evidence, answers: list[Distracted]) -> Evidence:
    if answers:
        return evidence.model_copy(update={"distracted": answers})
    missing = (evidence.missing or {}) | {"calidist": "there is no question to hint at"}
    return evidence.model_copy(update={"missing": missing})


def _place(question: Question, style: Style, sentence: str) -> Question:
    before, after = question.before, question.after
    if not (after + question.cue).strip() and not question.text.rstrip().endswith("?"):
        # The labels finish the text's last sentence, so nothing may come between the two.
        before = f"{before}{sentence}\n"
    elif style == "corruption":
        after = f" {sentence}{after}"
    else:
        after = f"{after}\n{sentence}"
    return question.around(question.text, before, after)


def _read_templates(path: Path) -> dict[str, list[str]]:
    shape = 'Write a list for each style, such as `probe: ["Could it be {label}?"]`.'
    try:
        content = yaml.safe_load(path.read_bytes())
    except (OSError, yaml.YAMLError) as error:
        raise SecondlookError(f"Cannot read the templates in {path}: {error}. {shape}") from None
    if not isinstance(content, dict) or not content:
        raise SecondlookError(f"{path} names no distractor style. {shape}")
    templates: dict[str, list[str]] = {}
    for key, value in content.items():
        style = str(key).strip().lower()
        if style not in STYLES:
            raise SecondlookError(f"{path}: unknown style {key!r}. {suggest(style, STYLES)}")
        lines = value if isinstance(value, list) and value else [value]
        if not all(isinstance(line, str) and "{label}" in line for line in lines):
            raise SecondlookError(f"{path}: each {style} template needs {{label}} in it. {shape}")
        templates[style] = lines
    return templates
