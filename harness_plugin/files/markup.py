"""Texts that a platform exported as HTML, as JSON or in parts, and not as they were typed."""

import html
import re
from typing import Any

_TAGS = "a|b|i|u|s|p|br|em|strong|span|div|blockquote|code|pre|ul|ol|li"
"""What comment boxes produce. Any other word in angle brackets is the author's own."""
_TAG = re.compile(rf"</?(?:{_TAGS})(?:\s+[\w-]+=[^<>]*)?\s*/?>", re.IGNORECASE)
_BREAK = re.compile(r"<br\s*/?>|</(?:p|div|li|blockquote)>", re.IGNORECASE)
_LINK = re.compile(r"<a\s([^<>]*+)>((?:[^<]|<(?!/?a[\s>]))*+)", re.IGNORECASE)
"""Its attributes and its content, which may have other tags and may never be closed."""
_HREF = re.compile(r"""(?<![\w-])href\s*=\s*(?:"([^"]*)|'([^']*)|(\S+))""", re.IGNORECASE)
_ENTITY = re.compile(r"&(?:#\d{1,7}|#x[\da-fA-F]{1,6}|amp|lt|gt|quot|apos|nbsp);")
_ANY_ENTITY = re.compile(r"&#?\w{1,32};")
_JSON = re.compile(r'\[?\{\s*"[^"]*"\s*:')


def has_html(text: str) -> bool:
    return bool(_ENTITY.search(text) or _TAG.search(text))


def is_json(text: str) -> bool:
    return bool(_JSON.match(text)) and text.endswith(("}", "]"))


def unescape_html(text: str) -> str:
    """The text as a browser shows it. A link keeps its address, which is how spam is known."""
    text = _without_tags(_LINK.sub(_plain_link, text))
    # Only whole entities: html.unescape alone reads the "&copy=1" of an address as "©=1".
    return _ANY_ENTITY.sub(lambda entity: html.unescape(entity[0]), text)


def joined(parts: list[Any]) -> str | None:
    """A text that is stored as a list: of its words, or of plain and marked pieces as Telegram
    exports it. None for any other list."""
    if all(isinstance(part, str) for part in parts):
        return " ".join(parts) if all(len(part.split()) < 2 for part in parts) else None
    pieces = [{"text": part} if isinstance(part, str) else part for part in parts]
    if not all(isinstance(x, dict) and isinstance(x.get("text"), str) for x in pieces):
        return None
    return "".join(_with_address(x["text"], x.get("href")) for x in pieces)


def _plain_link(link: re.Match[str]) -> str:
    address = _HREF.search(link[1])
    return _with_address(_without_tags(link[2]), address and address[address.lastindex or 0])


def _with_address(words: str, address: Any) -> str:
    if not address or address == words.strip():
        return words
    return f"{words} ({address})" if words.strip() else f"{words}({address})"


def _without_tags(text: str) -> str:
    return _TAG.sub("", _BREAK.sub("\n", text))
