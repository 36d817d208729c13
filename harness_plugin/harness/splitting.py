"""Finding the question and the answer cue in the prompt of any multiple-choice task."""

import re
from collections.abc import Sequence

from harness_plugin.core.questions import Question

_CUE_LINE = re.compile(r"\n+[^\n]{1,60}[:：]\s*\Z")
_CUE_WORDS = re.compile(r"(?<=[.?!\"'”)])\s+\w+( \w+){0,3}[:：]\s*\Z")
_OPTIONS = re.compile(r"\n(Options|Choices|Answer Choices):|\n\(?[Aa1][.):] ")


def common_last_line(texts: Sequence[str]) -> str:
    """The line that ends each of several different texts, with its line break, or else ""."""
    lines = {match[0] if (match := re.search(r"\n[^\n]+\s*\Z", text)) else "" for text in texts}
    return lines.pop() if len(lines) == 1 and len(set(texts)) > 1 else ""


def split_prompt(
    prompt: str, asked: str, *, cue: str, labels: Sequence[str], continuations: Sequence[str]
) -> Question:
    """Cut `prompt` around `asked`, the document's own part of it.

    The last occurrence is the document's, so few-shot examples stay in `before`, and the end of a
    chat turn in the cue. `cue` is a last line that the task is known to use, or "".
    """
    core = asked.strip()  # chat templates may trim a turn
    start = prompt.rfind(core)
    if start < 0:
        start, core = 0, prompt
    cue = cue.rstrip()
    if cue and core.endswith(cue):
        end = len(core) - len(cue)
    else:
        match = _CUE_LINE.search(core) or _CUE_WORDS.search(core)
        end = match.start() if match else len(core)
    options = _OPTIONS.search(core, 0, end)
    middle = options.start() if options else end
    return Question(
        before=prompt[:start],
        text=core[:middle],
        after=core[middle:end],
        cue=prompt[start + end :],
        labels=tuple(labels),
        continuations=tuple(continuations),
    )
