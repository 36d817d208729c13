"""The folder beside the output that holds each answer until a run has finished."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.records import Evidence


class Checkpoint:
    """The store of a `Cache`. Answers are kept by their text, so rows may be added, corrected or
    reordered between two runs. While it is open, no other run can use it."""

    def __init__(self, out: Path) -> None:
        self.folder = out.with_name(f"{out.name}.partial")
        with self._writing():
            self.folder.mkdir(parents=True, exist_ok=True)
            self._db = sqlite3.connect(self.folder / "answers.db", timeout=0, isolation_level=None)
            # An exclusive lock needs no shared memory, so the log also works on a network disk.
            self._db.executescript(
                """
                PRAGMA locking_mode = EXCLUSIVE;
                PRAGMA journal_mode = WAL;
                PRAGMA synchronous = NORMAL;
                CREATE TABLE IF NOT EXISTS answers (
                    identity TEXT, digest TEXT, failed INTEGER, evidence TEXT,
                    PRIMARY KEY (identity, digest)
                );
                DELETE FROM answers WHERE failed;
                """
            )

    def has_answers_without(self, prefix: str) -> bool:
        query = "SELECT 1 FROM answers WHERE identity != ? LIMIT 1"
        return self._db.execute(query, (prefix,)).fetchone() is not None

    def __contains__(self, key: str) -> bool:
        return self._find("1", key) is not None

    def __getitem__(self, key: str) -> Evidence:
        return Evidence.model_validate(json.loads(self._find("evidence", key)[0]))

    def __setitem__(self, key: str, evidence: Evidence) -> None:
        content = json.dumps(evidence.model_dump(exclude_none=True))
        with self._writing():
            self._db.execute(
                "INSERT OR REPLACE INTO answers VALUES (?, ?, ?, ?)",
                (*key.split(":"), bool(evidence.failure), content),
            )

    def close(self, *, finished: bool) -> bool:
        """Remove the folder, unless a later run can use it. Return whether it was kept."""
        kept = not finished and bool(self._db.execute("SELECT 1 FROM answers LIMIT 1").fetchone())
        self._db.close()
        if not kept:
            with suppress(OSError):
                for pattern in ("answers.db*", "predictions.jsonl", ".*.partial"):
                    for path in self.folder.glob(pattern):
                        path.unlink()
                self.folder.rmdir()
        return kept

    @property
    def draft(self) -> Path:
        """Where the predictions file is put together."""
        return self.folder / "predictions.jsonl"

    def _find(self, column: str, key: str) -> Any:
        query = f"SELECT {column} FROM answers WHERE identity = ? AND digest = ?"
        return self._db.execute(query, key.split(":")).fetchone()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise SecondlookError(
                f"Cannot write in {self.folder.parent}: {error.strerror}. Choose another --out."
            ) from None
        except sqlite3.Error as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                advice = "another run is writing the same output. Wait, or choose another --out"
            elif error.sqlite_errorcode in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
                advice = "it is damaged. Remove it to score from the start"
            else:
                advice = f"{error}. Check the disk's free space and the folder's permissions"
            raise SecondlookError(f"Cannot keep answers in {self.folder}: {advice}.") from None
