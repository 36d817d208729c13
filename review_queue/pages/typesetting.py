"""Users' text as HTML: its direction, its links, and its exact form in a field."""

import re
import unicodedata
from itertools import groupby

from markupsafe import Markup, escape

from review_queue.wording import visible

# Only printable characters: a link must go where it appears to.
_UNSEEN = r"\x00-\x1f\x7f-\x9f\u200b-\u200f\u202a-\u202e\u2060-\u2069\ud800-\udfff"
_ADDRESS = rf"""https?://[^\s<>"`{_UNSEEN}]+"""
_LINK = re.compile(rf"(?<!\w){_ADDRESS}", re.IGNORECASE)
_NOT_PROSE = re.compile(rf"{_ADDRESS}|@[\w.]+", re.IGNORECASE)
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\U00010800-\U0001efff]")
_SAMPLE = 2_000
"""The direction of a longer text is judged by this many characters."""
_UNWRITABLE = re.compile("[\0\ud800-\udfff]")
# Besides white space, these are characters that draw nothing.
_EMPTY_LINES = re.compile(r"\n(?:(?:[^\S\n]|[\u200b-\u200f\u2060\u2800\u3164\ufeff])*+\n)+")
_DIRECTION_MARK = re.compile("[\u202a-\u202e\u2066-\u2069]")


def without_padding(text: str) -> str:
    """With no empty lines at its ends and at most one in a row, as they can push words away."""
    return _EMPTY_LINES.sub("\n\n", f"\n{text}\n").strip("\n")


def direction(text: str) -> str:
    """The way in which most letters run. A browser would go by the first, even in a handle."""
    return _bulk(text) or "ltr"


def _bulk(text: str) -> str | None:
    """None if there are no letters to go by."""
    if not _RIGHT_TO_LEFT.search(text):
        return "ltr" if any(map(str.isalpha, text)) else None
    classes = [unicodedata.bidirectional(x) for x in _NOT_PROSE.sub("", text)[:_SAMPLE]]
    leftward = classes.count("R") + classes.count("AL")
    return "rtl" if leftward and leftward >= classes.count("L") else "ltr"


def typeset(text: str, *, links: bool = False) -> Markup:
    """The inside of an element with the text's `direction`. Lines that run the other way say so."""
    plain = _linked if links else _plain
    if not _RIGHT_TO_LEFT.search(text):
        return plain(text)
    whole = direction(text)
    runs = groupby(text.splitlines(keepends=True), key=lambda line: _bulk(line) or whole)
    return Markup().join(
        plain("".join(lines))
        if way == whole
        else Markup('<span class="run" dir="{}">{}</span>').format(way, plain("".join(lines)))
        for way, lines in runs
    )


def _plain(text: str) -> Markup:
    return escape(visible(text))


def _linked(text: str) -> Markup:
    """Make http and https addresses into links that open apart and learn nothing of this site."""
    anchor = Markup('<a href="{0}" target="_blank" rel="noopener noreferrer" dir="ltr">{0}</a>')
    parts, done = [], 0
    for match in _LINK.finditer(text):
        address = match[0] if match[0] == text.strip() else _without_punctuation(match[0])
        parts += [_plain(text[done : match.start()]), anchor.format(address)]
        done = match.start() + len(address)
    return Markup().join([*parts, _plain(text[done:])])


def _without_punctuation(address: str) -> str:
    """Leave out what ends the sentence or the brackets around an address."""
    return address.rstrip(".,;:!?'" + ("" if "(" in address else ")"))


def editable(text: str) -> Markup:
    """The text as the value of a field, which comes back unchanged when the form is sent."""
    return Markup(_DIRECTION_MARK.sub(lambda mark: f"&#{ord(mark[0])};", escape(as_edited(text))))


def as_edited(text: str) -> str:
    """The text as it is after a stay in a form, where HTML has no way to hold some characters."""
    spelled = _UNWRITABLE.sub(lambda match: visible(match[0]), text)
    return spelled.replace("\r\n", "\n").replace("\r", "\n")
