"""What a server's error reply means. Providers say the same things in different places."""

import email.utils
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import openai

# These come with the status 429 of a rate limit, and waiting does not end them.
_NO_CREDIT = {"insufficient_quota", "credit_balance_exhausted"}
_SPEND_LIMIT = re.compile(r"(spend|usage|billing_hard)_limit_(exceeded|reached)\Z")
_FILTERED = {"content_filter", "content_policy_violation"}
_TOO_LONG = re.compile(
    r"context[ _](length|size|window)|maximum (model|context) length|(prompt|input) is too long",
    re.IGNORECASE,
)
_SECONDS = r"[0-9]{1,12}(?:\.[0-9]+)?"
_RETRY_DELAY = re.compile(rf"retryDelay\W+({_SECONDS})s")


@dataclass(frozen=True, kw_only=True)
class ErrorReply:
    status: int
    message: str
    """The server's own words. They may quote the key."""
    no_credit: bool
    spend_limit: bool
    filtered: bool
    """The provider's content filter stopped the prompt."""
    too_long: bool
    pause: float
    """Seconds that the server asks us to wait; 0 if it names none."""

    @classmethod
    def read(cls, error: openai.APIStatusError) -> Self:
        status, fields, whole = error.status_code, _fields(error.body), str(error.body or "")
        code, kind = str(fields.get("code")), str(fields.get("type"))
        delay = _RETRY_DELAY.search(whole)  # Gemini sends no Retry-After
        return cls(
            status=status,
            message=str(fields.get("message") or whole),
            no_credit=status == 402 or code in _NO_CREDIT or kind in _NO_CREDIT,
            spend_limit=bool(_SPEND_LIMIT.search(code)),
            filtered=code in _FILTERED,
            too_long=status == 413 or (status in (400, 422, 500) and bool(_TOO_LONG.search(whole))),
            pause=retry_after(error.response.headers) or (float(delay[1]) if delay else 0.0),
        )


def _fields(body: object) -> dict[str, Any]:
    """The error's own object, which Gemini wraps in a list."""
    if isinstance(body, list) and body and isinstance(body[0], dict):
        body = body[0].get("error")
    return body if isinstance(body, dict) else {}


def retry_after(headers: Mapping[str, str]) -> float:
    """The pause that the headers ask for, in seconds; 0 if they name none."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        if re.fullmatch(_SECONDS, value := headers.get(name, "").strip()):
            return float(value) * unit
    try:
        date = email.utils.parsedate_tz(value)
        return max(0.0, email.utils.mktime_tz(date) - time.time()) if date else 0.0
    except (OverflowError, ValueError):
        return 0.0
