"""Column types that behave alike on SQLite and PostgreSQL."""

import hashlib
import json
import re
from datetime import UTC, datetime
from typing import Any, TypeAlias

from sqlalchemy import BigInteger, DateTime, Dialect, Integer, Text, TypeDecorator

# SQLite numbers rows by itself only in a column declared INTEGER, which has 64 bits there.
Id = BigInteger().with_variant(Integer(), "sqlite")

AnyRow: TypeAlias = Any  # SQLAlchemy 2.0 and 2.1 have no spelling in common for "any Row"

_MARK = "\ufdd0"  # a noncharacter, which Unicode reserves for a program's own use
_UNSTORABLE = re.compile(f"[\0\ud800-\udfff{_MARK}]")
_MARKED = re.compile(f"{_MARK}([0-9a-f]{{4}})")


def now() -> datetime:
    return datetime.now(UTC)


def stamp(moment: datetime) -> str:
    """A time as exports and the API write it."""
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")


def digest(value: str | bytes) -> bytes:
    """How the tables recognise a text or a line that they have seen before."""
    data = value.encode("utf-8", "surrogatepass") if isinstance(value, str) else value
    return hashlib.blake2b(data, digest_size=16).digest()


def storable(text: str) -> str:
    """Escape NUL, which PostgreSQL refuses, and lone surrogates, which UTF-8 cannot hold."""
    if text.isascii() and "\0" not in text:  # nearly all are, and this is far quicker to find out
        return text
    return _UNSTORABLE.sub(lambda match: f"{_MARK}{ord(match[0]):04x}", text)


class AnyText(TypeDecorator[str]):
    """Any Python string, given back exactly."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return None if value is None else storable(value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> str | None:
        if value is None or _MARK not in value:
            return value
        return _MARKED.sub(lambda match: chr(int(match[1], 16)), value)


class JsonText(str):
    """A value for a `Json` column that is JSON already."""


class Json(TypeDecorator[Any]):
    """JSON kept as text, since PostgreSQL's own JSON operators refuse NUL."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        if isinstance(value, JsonText):
            return str(value)
        return None if value is None else json.dumps(value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return None if value is None else json.loads(value)


class UtcTime(TypeDecorator[datetime]):
    """A time in UTC, whatever the zone of the server or the connection."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return None if value is None else value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        if value is None:
            return None
        return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)
