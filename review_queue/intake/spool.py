"""The first pass of an enqueue: check every line and set it aside in a temporary file.

The database is then used only for the writing, however slowly the lines arrive, and a bad last
line costs no rollback.
"""

import marshal
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from review_queue.errors import Conflict, QueueError, quoted
from review_queue.intake.entries import Entry, entry_of, name_of
from review_queue.intake.lines import parse
from review_queue.intake.placement import ServingOrder, highest


@dataclass
class TaskSummary:
    """What the lines of one task say together."""

    lines: int = 0
    guidelines: str | None = None
    audit_rate: float | None = None
    """The share of the lines that were drawn as audits, for the lines that do not state it."""
    order: ServingOrder = field(default_factory=ServingOrder)


class Spool:
    """The checked lines, with one entry for each task and id."""

    def __init__(self) -> None:
        self.lines = 0
        self.size = 0
        self.tasks: defaultdict[str, TaskSummary] = defaultdict(TaskSummary)
        self._file = sqlite3.connect("")  # on disk, private, and gone when closed or killed
        self._file.executescript("PRAGMA journal_mode = OFF; PRAGMA cache_size = -32000")
        self._file.execute("CREATE TABLE entries (number INTEGER PRIMARY KEY, name UNIQUE, entry)")

    def close(self) -> None:
        self._file.close()

    def fill(self, lines: Iterable[str | bytes]) -> None:
        for number, line in enumerate(lines, 1):
            if parsed := parse(line, number):
                fields, data = parsed
                entry = entry_of(number, fields, data)
                try:
                    self._keep(entry)
                except sqlite3.OperationalError as error:
                    raise QueueError(
                        f"Cannot write a temporary file: {error}. Set TMPDIR to a folder with room."
                    ) from None
                self._summarise(entry, fields.get("guidelines"))

    def entries(self) -> Iterator[Entry]:
        """The entries in the order of their lines, with what only the whole file can tell."""
        for (packed,) in self._file.execute("SELECT entry FROM entries ORDER BY number"):
            entry = Entry.from_plain(marshal.loads(packed))
            summary, route = self.tasks[entry.task], entry.route
            if route.audit:
                entry = entry._replace(priority=summary.order.priority(entry.key, route))
            if route.sample_rate is None and summary.audit_rate is not None:
                entry = entry._replace(route=route._replace(sample_rate=summary.audit_rate))
            yield entry

    def find(self, task: str, key: str) -> Entry | None:
        query = "SELECT entry FROM entries WHERE name = ?"
        found = self._file.execute(query, (name_of(task, key),)).fetchone()
        return Entry.from_plain(marshal.loads(found[0])) if found else None

    def _keep(self, entry: Entry) -> None:
        """Of two lines with one id and one text, the later counts."""
        row = (entry.number, name_of(entry.task, entry.key), marshal.dumps(entry.plain()))
        try:
            self._file.execute("INSERT INTO entries VALUES (?, ?, ?)", row)
        except sqlite3.IntegrityError:
            earlier = self.find(entry.task, entry.key)
            if earlier and earlier.text != entry.text:
                raise Conflict(
                    entry.number,
                    f"id {quoted(entry.key)} of task {quoted(entry.task)} is also on line "
                    f"{earlier.number}, with other text. Give each text its own id.",
                ) from None
            self._file.execute("REPLACE INTO entries VALUES (?, ?, ?)", row)

    def _summarise(self, entry: Entry, guidelines: str | None) -> None:
        self.lines += 1
        self.size += entry.size
        summary = self.tasks[entry.task]
        summary.lines += 1
        summary.guidelines = guidelines or summary.guidelines
        summary.order.note(entry.route)
        if entry.route.sample_rate not in (None, summary.audit_rate):
            summary.audit_rate = highest(summary.audit_rate, entry.route.sample_rate)
