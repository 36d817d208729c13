"""The first pass of an enqueue: check every line and set it aside in a temporary file.

The database is then locked only for the writing, however slowly the lines arrive, and a bad
last line costs no rollback.
"""

import hashlib
import random
import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from review_queue.db import bulk
from review_queue.errors import Conflict, quoted
from review_queue.intake.lines import model_of, parse

_SAMPLE = 1_000


class Entry(NamedTuple):
    """One line, reduced to what the queue acts on."""

    number: int
    task: str
    model: str | None
    key: str
    text: str
    text_digest: bytes
    line: bytes
    line_digest: bytes
    label: str
    confidence: float
    needs_person: bool
    audit: bool
    spot_check: bool
    review_probability: float | None


@dataclass
class TaskNotes:
    """What the lines of one task say together."""

    guidelines: str | None = None
    doubtful: int = 0
    confidences: list[float] = field(default_factory=list)
    """A uniform sample from the lines that go to review outside the audit sample."""

    def priority(self, entry: Entry) -> float:
        """Most doubtful first, but with the audit sample scattered through the rest.

        By confidence it would come last, where a backlog starves it and moderators can tell it.
        Scattered, whatever part of it has been decided is still a uniform sample.
        """
        if not entry.audit:
            return entry.confidence
        draw = int.from_bytes(_digest(_encode(entry.key))[:6]) / 2**48
        return self.confidences[int(draw * len(self.confidences))] if self.confidences else draw


class Spool:
    def __init__(self) -> None:
        self.lines = 0
        self.tasks: dict[str, TaskNotes] = {}
        self._runs: dict[tuple[str, str | None], int] = {}
        self._random = random.Random(0)
        self._file = sqlite3.connect("")  # on disk, and gone when closed or killed
        self._file.executescript("PRAGMA journal_mode = OFF; PRAGMA cache_size = -32000")
        self._file.execute(
            "CREATE TABLE entries (number INTEGER PRIMARY KEY, name UNIQUE, run, key, text,"
            " text_digest, line, label, confidence, needs_person, audit, spot_check, probability)"
        )

    def close(self) -> None:
        self._file.close()

    def fill(self, lines: Iterable[str | bytes]) -> None:
        for number, line in enumerate(lines, 1):
            if parsed := parse(line, number):
                self.lines += 1
                self._add(number, *parsed)

    def batches(self) -> Iterator[list[Entry]]:
        """The lines in order, in lists that are small both in rows and in bytes."""
        runs = list(self._runs)
        batch: list[Entry] = []
        size = 0
        rows = self._file.execute("SELECT * FROM entries ORDER BY number")
        for number, _, run, key, text, text_digest, line, label, *routing in rows:
            confidence, needs_person, audit, spot_check, probability = routing
            batch.append(
                Entry(
                    number,
                    task=runs[run][0],
                    model=runs[run][1],
                    key=_decode(key),
                    text=_decode(text),
                    text_digest=text_digest,
                    line=line,
                    line_digest=_digest(line),
                    label=_decode(label),
                    confidence=float(confidence),
                    needs_person=bool(needs_person),
                    audit=bool(audit),
                    spot_check=bool(spot_check),
                    review_probability=probability,
                )
            )
            size += len(line)
            if len(batch) == bulk.BATCH_ROWS or size > bulk.BATCH_BYTES:
                yield batch
                batch, size = [], 0
        if batch:
            yield batch

    def _add(self, number: int, fields: dict[str, Any], line: bytes) -> None:
        task, key, text = fields["task"], fields["id"], _encode(fields["text"])
        audit = bool(fields.get("audit"))
        answered = fields["label"] in fields["labels"]
        needs_person = fields.get("route") != "accept" or audit or not answered
        probability = fields.get("review_probability")
        by_chance = fields.get("reason") == "audit" or (probability is not None and probability < 1)
        if probability is None and needs_person and not audit:
            probability = 1.0
        name, text_digest = _digest(ascii((task, key)).encode()), _digest(text)
        run = self._runs.setdefault((task, model_of(fields)), len(self._runs))
        row = (
            *(number, name, run, _encode(key), text, text_digest, line, _encode(fields["label"])),
            *(fields["confidence"], needs_person, audit, audit and by_chance, probability),
        )
        values = f"INTO entries VALUES ({', '.join('?' * len(row))})"
        try:
            self._file.execute(f"INSERT {values}", row)
        except sqlite3.IntegrityError:
            earlier, earlier_digest = self._file.execute(
                "SELECT number, text_digest FROM entries WHERE name = ?", (name,)
            ).fetchone()
            if earlier_digest != text_digest:
                raise Conflict(
                    number,
                    f"id {quoted(key)} of task {quoted(task)} is also on line {earlier}, with "
                    "other text. Give each text its own id.",
                ) from None
            self._file.execute(f"REPLACE {values}", row)

        notes = self.tasks.get(task) or self.tasks.setdefault(task, TaskNotes())
        notes.guidelines = fields.get("guidelines") or notes.guidelines
        if needs_person and not audit:
            notes.doubtful += 1
            if len(notes.confidences) < _SAMPLE:
                notes.confidences.append(fields["confidence"])
            elif (slot := self._random.randrange(notes.doubtful)) < _SAMPLE:
                notes.confidences[slot] = fields["confidence"]


def _digest(data: bytes) -> bytes:
    return hashlib.blake2b(data, digest_size=16).digest()


def _encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def _decode(data: bytes) -> str:
    return data.decode("utf-8", "surrogatepass")
