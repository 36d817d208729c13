"""Finding words in texts, shown fields and authors, in any order and any letter case."""

import re
from collections.abc import Iterable

from sqlalchemy import ColumnElement, Text, or_, type_coerce
from sqlalchemy.orm import Session

from review_queue.db.columns import AnyRow, storable
from review_queue.db.engine import is_postgresql
from review_queue.db.models import Item, ItemText
from review_queue.errors import QueueError

CHARACTERS = 1_000
"""SQLite refuses a pattern of over 50,000 bytes, and a character may take a dozen in one."""
WORDS = 100
SNIPPET = 240
_BEFORE_MATCH = 40
"""A snippet shows so many characters before a match, which then fits in its first line or two."""
# Keyboards and phones choose among these for what their users mean as one character.
_ALIKE = ("'\u2019\u2018\u02bc", '"\u201c\u201d\u201e')


class Search:
    def __init__(self, typed: str) -> None:
        self.words = list(dict.fromkeys(typed.split()))
        if len(typed) > CHARACTERS or len(self.words) > WORDS:
            raise QueueError(f"A search may have {WORDS} words and {CHARACTERS:,} characters.")
        self._patterns = [re.compile(_regular_expression(word)) for word in self.words]

    def conditions(self, session: Session, *, in_fields: bool) -> list[ColumnElement[bool]]:
        """They let through too much where fields count, so `matches` has the last word."""
        return [
            or_(
                *(_contains(session, column, word) for column in (ItemText.text, Item.author)),
                *([_may_be_in_fields(session, word)] if in_fields else []),
            )
            for word in self.words
        ]

    def matches(self, texts: Iterable[str]) -> bool:
        whole = "\n".join(texts)
        return all(pattern.search(whole) for pattern in self._patterns)

    def snippet(self, text: str) -> tuple[str, str, str]:
        """Some of the text: what comes before the first word that is found, it, and the rest."""
        text = text.lstrip()
        found = filter(None, (pattern.search(text) for pattern in self._patterns))
        match = min(found, key=lambda each: each.start(), default=None)
        if match is None:
            return text[:SNIPPET], "", ""
        start = max(0, match.start() - _BEFORE_MATCH)
        before = text[start : match.start()]
        if start:
            before = "…" + before.split(" ", 1)[-1]  # without the half of a word
        return before, match[0], text[match.end() : match.end() + SNIPPET]


def _is_plain(word: str) -> bool:
    return word.isascii() and not any(alike[0] in word for alike in _ALIKE)


def _contains(session: Session, column: AnyRow, word: str) -> ColumnElement[bool]:
    text, word = type_coerce(column, Text), storable(word)
    if _is_plain(word):
        if is_postgresql(session):
            return text.icontains(word, autoescape=True)
        return text.contains(word, autoescape=True)  # SQLite's LIKE ignores ASCII case only
    if is_postgresql(session):
        return text.regexp_match(_regular_expression(word))
    patterns = ("".join(map(_in_glob, spelling)) for spelling in _spellings(word))
    return or_(*(text.bool_op("GLOB")(f"*{pattern}*") for pattern in patterns))


def _may_be_in_fields(session: Session, word: str) -> ColumnElement[bool]:
    """Fields are stored as JSON, in which only ASCII letters and digits stand for themselves."""
    longest = max(re.findall("[a-zA-Z0-9]+", word), key=len, default="")
    return _contains(session, ItemText.fields, longest)


def _spellings(search: str) -> list[list[str]]:
    """For each way to spell the search, the characters that may stand at each of its places."""

    def forms(character: str) -> str:
        cases = {character, character.lower(), character.upper(), character.upper().lower()}
        alike = next((each for each in _ALIKE if character in each), None)
        return alike or "".join(sorted(case for case in cases if len(case) == 1))

    both = (search, search.casefold())  # which differ for "ß"
    return [list(each) for each in {tuple(map(forms, words)) for words in both}]


def _in_glob(forms: str) -> str:
    return f"[{forms}]" if len(forms) > 1 or forms in "*?[" else forms


def _regular_expression(search: str) -> str:
    """Python and PostgreSQL read it alike."""
    return "|".join(
        "".join(f"[{forms}]" if len(forms) > 1 else re.escape(forms) for forms in spelling)
        for spelling in _spellings(search)
    )
