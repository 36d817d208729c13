"""The first pass of an enqueue: check every line and set it aside in a temporary file.

The database is then locked only for the writing, however slowly the lines arrive, and a bad
last line costs no rollback.
"""

import hashlib
import marshal
import random
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from review_queue.errors import Conflict, quoted
from review_queue.intake.lines import model_of, parse

_SAMPLE = 1_000  # confidences kept for each task, which is plenty to scatter the audit sample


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
class TaskSummary:
    """What the lines of one task say together."""

    guidelines: str | None = None
    doubtful: int = 0
    confidences: list[float] = field(default_factory=list)
    """A uniform sample from the lines that go to review outside the audit sample."""

    def priority(self, entry: Entry) -> float:
        """Serve the most doubtful first, but scatter the audit sample through the rest.

        Ordered by confidence, the sample would come last, where a backlog would keep it waiting
        and moderators could recognise it. When it is scattered, whatever part of it has been
        decided is still a uniform sample.
        """
        if not entry.audit:
            return entry.confidence
        position = int.from_bytes(_digest(entry.key)[:6]) / 2**48
        return (
            self.confidences[int(position * len(self.confidences))]
            if self.confidences
            else position
        )


class Spool:
    """The checked lines, with one entry for each task and id."""

    def __init__(self) -> None:
        self.lines = 0
        self.tasks: defaultdict[str, TaskSummary] = defaultdict(TaskSummary)
        self._random = random.Random(0)
        self._file = sqlite3.connect("")  # on disk, private, and gone when closed or killed
        self._file.executescript("PRAGMA journal_mode = OFF; PRAGMA cache_size = -32000")
        self._file.execute("CREATE TABLE entries (number INTEGER PRIMARY KEY, name UNIQUE, entry)")

    def close(self) -> None:
        self._file.close()

    def fill(self, lines: Iterable[str | bytes]) -> None:
        for number, line in enumerate(lines, 1):
            if parsed := parse(line, number):
                fields, data = parsed
                entry = _entry(number, fields, data)
                self.lines += 1
                self._keep(entry)
                self._summarise(entry, fields.get("guidelines"))

    def entries(self) -> Iterator[Entry]:
        """The entries, in the order of their lines."""
        for (packed,) in self._file.execute("SELECT entry FROM entries ORDER BY number"):
            yield Entry._make(marshal.loads(packed))

    def _keep(self, entry: Entry) -> None:
        """Of two lines with one id and one text, the later counts."""
        name = _digest(ascii((entry.task, entry.key)))
        row = (entry.number, name, marshal.dumps(tuple(entry)))
        try:
            self._file.execute("INSERT INTO entries VALUES (?, ?, ?)", row)
        except sqlite3.IntegrityError:
            found = self._file.execute("SELECT entry FROM entries WHERE name = ?", (name,))
            earlier = Entry._make(marshal.loads(found.fetchone()[0]))
            if earlier.text != entry.text:
                raise Conflict(
                    entry.number,
                    f"id {quoted(entry.key)} of task {quoted(entry.task)} is also on line "
                    f"{earlier.number}, with other text. Give each text its own id.",
                ) from None
            self._file.execute("REPLACE INTO entries VALUES (?, ?, ?)", row)

    def _summarise(self, entry: Entry, guidelines: str | None) -> None:
        summary = self.tasks[entry.task]
        summary.guidelines = guidelines or summary.guidelines
        if entry.needs_person and not entry.audit:
            summary.doubtful += 1
            if len(summary.confidences) < _SAMPLE:
                summary.confidences.append(entry.confidence)
            elif (slot := self._random.randrange(summary.doubtful)) < _SAMPLE:
                summary.confidences[slot] = entry.confidence  # reservoir sampling


def _entry(number: int, fields: dict[str, Any], line: bytes) -> Entry:
    audit = bool(fields.get("audit"))
    answered = fields["label"] in fields["labels"]
    needs_person = fields.get("route") != "accept" or audit or not answered
    probability = fields.get("review_probability")
    by_chance = fields.get("reason") == "audit" or (probability is not None and probability < 1)
    if probability is None and needs_person and not audit:
        probability = 1.0
    return Entry(
        number=number,
        task=fields["task"],
        model=model_of(fields),
        key=fields["id"],
        text=fields["text"],
        text_digest=_digest(fields["text"]),
        line=line,
        line_digest=_digest(line),
        label=fields["label"],
        confidence=float(fields["confidence"]),
        needs_person=needs_person,
        audit=audit,
        spot_check=audit and by_chance,
        review_probability=probability,
    )


def _digest(value: str | bytes) -> bytes:
    data = value.encode("utf-8", "surrogatepass") if isinstance(value, str) else value
    return hashlib.blake2b(data, digest_size=16).digest()
