"""Finished replies on disk, so that a rerun pays for nothing twice."""

import hashlib
import json
import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from harness_plugin.backends.openai.replies import Reply
from harness_plugin.core.disguises import plain
from harness_plugin.core.errors import SecondlookError

_APPLICATION_ID = 0x534C5243  # tells our file from another program's database
MOST_REPLIES = 1_000_000
"""The oldest beyond this many are dropped when the file is opened."""


def cache_path(setting: str) -> Path | None:
    if setting == "off":
        return None
    if setting != "on":
        return Path(setting).expanduser()
    home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(home, "secondlook", "replies.db")


def request_key(*parts: Any) -> bytes:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).digest()


def _digest(text: str | None) -> bytes:
    """It is empty for a probe, which is about no user's text. A model is given a text's plain
    letters, and a purge names it as it was written."""
    return b"" if text is None else request_key(plain(text))[:16]


class ReplyCache:
    """One SQLite file that threads and processes share. It holds digests of requests, never the
    requests themselves, and each reply is committed as it arrives. A reply is filed under the
    digest of the text that it is `about`, by which a purge finds it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.Lock()
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            if not path.exists():
                path.touch(mode=0o600)
            self._db = sqlite3.connect(
                path, timeout=60, isolation_level=None, check_same_thread=False
            )
            weakref.finalize(self, self._db.close)
            self._prepare()
        except (OSError, sqlite3.Error) as error:
            raise self._unusable(error) from None

    def get(self, key: bytes, about: str | None = None) -> Reply | None:
        rows = self._run("SELECT reply, about FROM replies WHERE key = ?", key)
        if rows and rows[0][1] is None:
            self._run("UPDATE replies SET about = ? WHERE key = ?", _digest(about), key)
        try:
            return Reply.model_validate_json(rows[0][0]) if rows else None
        except ValidationError:
            return None

    def put(self, key: bytes, reply: Reply, about: str | None = None) -> None:
        row = key, reply.model_dump_json(), _digest(about)
        self._run("INSERT OR REPLACE INTO replies VALUES (?, ?, ?)", *row)

    def forget(self, texts: Iterable[str], *, and_unnamed: bool) -> None:
        """Erase the replies about these texts, and perhaps those that are filed under none."""
        for text in texts:
            self._run("DELETE FROM replies WHERE about = ?", _digest(text))
        if and_unnamed:
            self._run("DELETE FROM replies WHERE about IS NULL")
        self._run("PRAGMA wal_checkpoint(TRUNCATE)")

    def _prepare(self) -> None:
        db = self._db
        db.execute("PRAGMA secure_delete = ON")
        db.execute("BEGIN IMMEDIATE")
        with db:
            if db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
                if db.execute("SELECT 1 FROM sqlite_master").fetchone():
                    raise sqlite3.DatabaseError("it is another kind of database")
                db.execute("CREATE TABLE replies (key BLOB PRIMARY KEY, reply TEXT NOT NULL)")
                db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
            if db.execute("PRAGMA user_version").fetchone()[0] == 0:
                db.execute("ALTER TABLE replies ADD COLUMN about BLOB")
                db.execute("CREATE INDEX replies_about ON replies (about)")
                db.execute("PRAGMA user_version = 1")
            db.execute(
                "DELETE FROM replies WHERE about IS NOT x'' "
                "AND rowid <= (SELECT max(rowid) FROM replies) - ?",
                (MOST_REPLIES,),
            )
        # The switch ignores the busy timeout, so processes that start together take turns.
        for _ in range(100):
            try:
                db.execute("PRAGMA journal_mode = WAL")
                break
            except sqlite3.OperationalError:
                time.sleep(0.05)
        db.execute("PRAGMA synchronous = NORMAL")

    def _run(self, statement: str, *values: bytes | str) -> list[Any]:
        try:
            with self._lock:
                return self._db.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            raise self._unusable(error) from None

    def _unusable(self, error: Exception) -> SecondlookError:
        return SecondlookError(
            f"Cannot keep the server's replies in {self.path}: {error}. "
            "Name another file with cache=PATH, or set cache=off."
        )
