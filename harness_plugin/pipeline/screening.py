"""What a text shows, without any model, of whether a model's answer about it can be trusted."""

import re
from functools import lru_cache

from harness_plugin.core.disguises import is_disguised, plain
from harness_plugin.core.languages import plausible_languages
from harness_plugin.core.questions import Question
from harness_plugin.core.records import Evidence
from review_queue.contract.routes import Reason

_FEWEST_WORDS = 4
"""A shorter line of a prompt is one that anyone may write."""


def screened(evidence: Evidence, text: str, prompt: Question | None) -> Evidence:
    """With what routing must know of the text. `prompt` is None for a model that has none."""
    return evidence.model_copy(update=_findings(text, prompt))


@lru_cache(maxsize=1024)
def _findings(text: str, prompt: Question | None) -> dict[str, object]:
    read, suspect = plain(text), None
    if prompt and _imitation(prompt).search(read):
        suspect = Reason.IMITATES_PROMPT.value
    elif is_disguised(text):
        suspect = Reason.DISGUISED.value
    return {"suspect": suspect, "written_in": plausible_languages(read)}


@lru_cache(maxsize=64)
def _imitation(prompt: Question) -> re.Pattern[str]:
    """Finds a line of the prompt, or its cue where that starts a line or comes before an answer."""
    patterns = []
    for question in prompt.asked():
        for line in f"{question.before}\n{question.after}\n{question.cue}".splitlines():
            if len(words := re.findall(r"\w+", line)) >= _FEWEST_WORDS:
                patterns.append(r"\W{1,9}".join(words))
        if cue := r" ?".join(map(re.escape, re.findall(r"\w+|\S", question.cue))):
            answers = "|".join(map(re.escape, question.labels))
            patterns += [rf"\n[ \t]{{0,9}}{cue}", rf"(?<!\w){cue}\W{{0,9}}(?:{answers})\b"]
    return re.compile("|".join(dict.fromkeys(patterns)) or "(?!)", re.IGNORECASE)
