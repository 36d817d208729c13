"""The form in which a text is scored and stored."""

import re
import unicodedata

_SURROGATE = re.compile("[\ud800-\udfff]")


def tidy(text: str) -> str:
    """Remove the differences that come from saving a text, not from writing it."""
    text = text.replace("\r\n", "\n").replace("\r", "\n").strip()
    if text.isascii():
        return text
    # Half an emoji, as a length limit leaves it, is no character, and tokenizers refuse it.
    text = _SURROGATE.sub("\ufffd", text)
    return unicodedata.normalize("NFC", text).replace("\xa0", " ")
