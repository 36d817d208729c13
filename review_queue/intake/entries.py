"""A checked line, reduced to what the queue acts on."""

import json
from typing import Any, NamedTuple, Self

from review_queue import limits
from review_queue.contract.routes import Route
from review_queue.db.columns import digest
from review_queue.errors import BadLine
from review_queue.intake.line_models import LARGEST_NUMBER
from review_queue.intake.lines import model_of


class Entry(NamedTuple):
    number: int
    task: str
    model: str | None
    key: str
    text: str
    text_digest: bytes
    fields: str | None
    """As JSON."""
    line: bytes
    """Without its evidence."""
    line_digest: bytes
    evidence: bytes | None
    """It is left out of a staged entry if the queue has it already."""
    evidence_digest: bytes | None
    urgency: float
    priority: float
    route: Route
    # Long jobs store an entry as a plain tuple, so a new field comes last and has a default.
    show_columns: Any = None
    author: str | None = None
    version: int | None = None

    @property
    def size(self) -> int:
        return len(self.line) + len(self.evidence or b"")

    def plain(self) -> tuple[Any, ...]:
        """As plain tuples, which is all that `marshal` takes."""
        return (*self[:_ROUTE], tuple(self.route), *self[_ROUTE + 1 :])

    @classmethod
    def from_plain(cls, values: tuple[Any, ...]) -> Self:
        return cls(*values[:_ROUTE], Route(*values[_ROUTE]), *values[_ROUTE + 1 :])  # type: ignore[call-arg]


_ROUTE = Entry._fields.index("route")


def name_of(task: str, key: str) -> bytes:
    """One digest for a task and an id."""
    return digest(ascii((task, key)))


def entry_of(number: int, line: dict[str, Any], data: bytes) -> Entry:
    """Release 0.1 let other tools put anything under the newer names, so what is odd is ignored."""
    evidence, stored, fields = None, data, None
    try:
        if line.get("evidence") is not None:
            evidence = as_json(line["evidence"])
            stored = as_json({name: value for name, value in line.items() if name != "evidence"})
        if isinstance(line.get("fields"), dict):
            fields = json.dumps(line["fields"])
    except RecursionError:
        raise BadLine(number, "it is nested too deeply.") from None
    priority = _number(line.get("priority"), -LARGEST_NUMBER, LARGEST_NUMBER)
    route = Route.of(line)
    return Entry(
        number=number,
        task=line["task"],
        model=model_of(line),
        key=line["id"],
        text=line["text"],
        text_digest=digest(line["text"]),
        fields=fields,
        line=stored,
        line_digest=digest(data),
        evidence=evidence,
        evidence_digest=None if evidence is None else digest(evidence),
        urgency=-priority if priority else 0.0,
        priority=route.confidence,
        route=route,
        show_columns=line.get("show_columns"),
        author=_author(line),
    )


def _author(line: dict[str, Any]) -> str | None:
    """The line's own `author`, or else its table's column of that name."""
    fields = line["fields"] if isinstance(line.get("fields"), dict) else {}
    named = (value for name, value in fields.items() if name.lower() == "author")
    for author in (line.get("author"), *named):
        if type(author) in (str, int) and 0 < len(str(author).strip()) <= limits.ID_CHARACTERS:
            return str(author).strip()
    return None


def _number(value: Any, lowest: float, highest: float) -> float | None:
    return float(value) if type(value) in (int, float) and lowest <= value <= highest else None


def as_json(value: Any) -> bytes:
    # Inside a JSON string, Python's escape for a lone surrogate is JSON's too.
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return text.encode("utf-8", "backslashreplace")
