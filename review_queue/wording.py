"""How values read, in pages and in a terminal."""

import re
from datetime import UTC, datetime

# Control characters, lone surrogates, and the marks that override or isolate text direction.
_INVISIBLE = re.compile(
    "[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)


def visible(text: str) -> str:
    """Spell out the characters that would hide, or would act on what is around them."""
    return _INVISIBLE.sub(lambda match: f"[U+{ord(match[0]):04X}]", text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def percent(share: float, digits: int | None = None) -> str:
    """A measured share, never as 0% or 100% if it is not. Without `digits` it has a decimal only
    near the ends, where that matters."""
    if digits is None:
        digits = int(0 < share < 0.0995 or 0.99 < share < 1)
    step = 10.0**-digits
    if 0 < 100 * share < step / 2:
        return f"<{step:g}%"
    return f">{100 - step:g}%" if 100 - step / 2 <= 100 * share < 100 else f"{share:.{digits}%}"


def exact_percent(limit: float) -> str:
    """A share that a user chose, such as a limit, with all the digits that they gave it."""
    return f"{100 * limit:.8g}%"


def duration(seconds: float) -> str:
    for size, unit, start in ((86_400, "days", 2), (3_600, "h", 2), (60, "min", 1)):
        if seconds >= size * start:
            return f"{int(seconds // size):,} {unit}"
    return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"


def age(moment: datetime) -> str:
    seconds = (datetime.now(UTC) - moment).total_seconds()
    return duration(seconds) if seconds >= 60 else "< 1 min"
