"""Which language a text is in, by py3langid."""

from functools import cache
from typing import Any

import regex

from harness_plugin.core.disguises import without_addresses

ENGLISH = "en"
_PLAUSIBLE = 0.02
"""Of the likeliest language's probability. It was chosen on English validation comments."""
_MOST_LANGUAGES = 8
_CHARACTERS = 400
_NOT_WORDS = regex.compile(r"&#?\w+;|<[^<>]{1,9}>|[^\p{L}\p{M}\p{P}\s]+")
_TOO_LITTLE = regex.compile(r"\P{L}*+[A-Za-z]*+\P{L}*+")
_REPEATED = regex.compile(r"(.{1,2}?)\1{2,}")


def plausible_languages(text: str) -> list[str] | None:
    """The likeliest first, since a short text may fit several. None where it is not clear
    whether the text is English."""
    words = _NOT_WORDS.sub(" ", without_addresses(text[: 4 * _CHARACTERS]))[:_CHARACTERS]
    if _TOO_LITTLE.fullmatch(words):
        return None
    ranked = _identifier().rank(_REPEATED.sub(r"\1\1", words.lower()))
    found = [language for language, chance in ranked if chance >= _PLAUSIBLE * ranked[0][1]]
    return None if ENGLISH in found and len(found) > 1 else found[:_MOST_LANGUAGES]


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
