"""Which label a reply has said, or may be about to say."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

_OPENING = " \t\r\n*_`\"'“‘«(["
_CLOSING = " \t\r\n*_`\"'”’»)]."


@dataclass(frozen=True, slots=True)
class Match:
    said: int | None
    """The longest label that the text begins with, as whole words."""
    rest: str
    """What follows that label."""
    begun: tuple[int, ...]
    """The labels that more text could still complete."""
    stem: str
    """The text without its opening marks."""


class Spelling:
    """Chat models write "Yes" or "**yes**" for `yes`. Unless `exact`, those count as well, but
    never where that would merge two labels, or take the word "a" for the option A."""

    def __init__(self, answers: Sequence[str], *, exact: bool = False) -> None:
        self.answers = answers
        self._exact = exact
        bare = [answer.lstrip(_OPENING).rstrip(_CLOSING) for answer in answers]
        same, alike = Counter(bare), Counter(word.lower() for word in bare)
        self._forms: list[tuple[str, bool, bool]] = []
        for answer, word in zip(answers, bare, strict=True):
            if exact or not word or same[word] > 1:
                self._forms.append((answer, False, False))
            else:
                any_case = alike[word.lower()] == 1 and len(word) > 1
                self._forms.append((word.lower() if any_case else word, True, any_case))

    def match(self, text: str) -> Match:
        literal = text if self._exact else text.lstrip()
        stem = text if self._exact else text.lstrip(_OPENING)
        lower = stem.lower()
        said, rest, longest, begun = None, "", 0, []
        for index, (form, any_marks, any_case) in enumerate(self._forms):
            seen = lower if any_case else stem if any_marks else literal
            if seen.startswith(form):
                after = seen[len(form) :]
                if len(form) > longest and not after[:1].isalnum():
                    said, rest, longest = index, after, len(form)
            elif form.startswith(seen):
                begun.append(index)
        return Match(said, rest, tuple(begun), stem)
