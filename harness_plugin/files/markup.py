"""Texts that a platform exported as HTML or JSON, and not as their authors typed them."""

import html
import re

_TAGS = "a|b|i|u|s|p|br|em|strong|span|div|blockquote|code|pre|ul|ol|li"
"""What comment boxes produce. Any other word in angle brackets is the author's own."""
_TAG = re.compile(rf"</?(?:{_TAGS})(?:\s+[\w-]+=[^<>]*)?\s*/?>", re.IGNORECASE)
_BREAK = re.compile(r"<br\s*/?>|</(?:p|div|li|blockquote)>", re.IGNORECASE)
_LINK = re.compile(r"""<a\s[^<>]*?href=["']([^"'<>]*)["'][^<>]*>([^<]*)</a>""", re.IGNORECASE)
_ENTITY = re.compile(r"&(?:#\d{1,7}|#x[\da-fA-F]{1,6}|amp|lt|gt|quot|apos|nbsp);")
_ANY_ENTITY = re.compile(r"&#?\w{1,32};")
_JSON = re.compile(r'\[?\{\s*"[^"]*"\s*:')


def has_html(text: str) -> bool:
    return bool(_ENTITY.search(text) or _TAG.search(text))


def is_json(text: str) -> bool:
    return bool(_JSON.match(text)) and text.endswith(("}", "]"))


def unescape_html(text: str) -> str:
    """The text as a browser shows it. A link keeps its address, which is how spam is known."""
    text = _LINK.sub(lambda link: link[1] if link[1] == link[2] else f"{link[2]} ({link[1]})", text)
    text = _TAG.sub("", _BREAK.sub("\n", text))
    # Only whole entities: html.unescape alone reads the "&copy=1" of an address as "©=1".
    return _ANY_ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
