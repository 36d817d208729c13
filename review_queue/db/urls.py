"""Which database a user means."""

import os
import shlex
from pathlib import Path

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from review_queue.errors import QueueError

DEFAULT = "sqlite:///secondlook.db"
_FORMS = "Write sqlite:///queue.db or postgresql://user@host/name."


def resolve(db: str | None) -> URL:
    """The URL for `db`, SECONDLOOK_DB or the default. A path such as `queue.db` will do."""
    given = (db or _default()).strip()
    if "://" not in given and given.endswith((".db", ".sqlite", ".sqlite3")):
        return file_url(Path(given))
    try:
        url = make_url(given)
    except (ArgumentError, ValueError):
        # It may hold a password, so it is not repeated.
        raise QueueError(f"The queue's database is not given as a URL. {_FORMS}") from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite":
        raise QueueError(f"The queue cannot use {url.get_backend_name()} databases. {_FORMS}")
    if url.host or not url.database or url.database == ":memory:":
        raise QueueError(f"A SQLite queue needs a file, after three slashes. {_FORMS}")
    return file_url(Path(url.database))


def file_url(path: Path) -> URL:
    return URL.create("sqlite", database=str(path.expanduser().absolute()))


def file_of(url: URL) -> Path | None:
    """The file of a SQLite database; None for PostgreSQL."""
    return Path(url.database or "") if url.get_backend_name() == "sqlite" else None


def shown(url: URL) -> str:
    """The URL without its password."""
    if path := file_of(url):
        return f"sqlite:///{path}"
    public = url.difference_update_query(["password", "sslpassword"])
    return public.set(drivername="postgresql").render_as_string(hide_password=True)


def serve_command(url: URL) -> str:
    """The command that opens this queue from the current folder and environment."""
    try:
        if url == resolve(None):
            return "secondlook serve"
    except QueueError:
        pass  # SECONDLOOK_DB is unusable, so the URL must be spelled out
    return f"secondlook serve --db {shlex.quote(shown(url))}"


def _default() -> str:
    return os.environ.get("SECONDLOOK_DB") or DEFAULT
