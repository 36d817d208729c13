"""The same words, however they were typed."""

import math
import re
import unicodedata
from typing import Any

from review_queue.contract.spelling import tidy as tidy

_INVISIBLE = re.compile("[\u200b\u200e\u200f\u2060\ufeff]")


def as_text(value: Any) -> str:
    """A typed cell as its user sees it: 7.0 is "7", and a missing value is empty."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def is_blank(text: str) -> bool:
    """Whether a text has nothing that can be seen."""
    return not _INVISIBLE.sub("", text).replace("\0", "").strip()


def fold(name: str) -> str:
    """One spelling for "Comment Text", "comment_text" and "commentText"."""
    name = _INVISIBLE.sub("", unicodedata.normalize("NFKC", name)).casefold()
    return re.sub(r"(?<=\w)[\s_-]+(?=[^\W\d])", "", name.strip().rstrip(".:").strip())


def quoted(text: str) -> str:
    """A user's text, short and safe to print in a message."""
    return repr(text if len(text) <= 40 else text[:40] + "…")
