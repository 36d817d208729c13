"""A checked line, reduced to what the queue acts on."""

import json
from typing import Any, NamedTuple, Self

from review_queue.db.columns import digest
from review_queue.errors import BadLine
from review_queue.intake.line_models import LARGEST_NUMBER
from review_queue.intake.lines import model_of
from review_queue.intake.routes import CALIBRATOR_DIGEST, Route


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

    @property
    def size(self) -> int:
        return len(self.line) + len(self.evidence or b"")

    def plain(self) -> tuple[Any, ...]:
        """As plain tuples, which is all that `marshal` takes."""
        return (*self[:-1], tuple(self.route))

    @classmethod
    def from_plain(cls, values: tuple[Any, ...]) -> Self:
        return cls._make((*values[:-1], Route._make(values[-1])))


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
    route = route_of(line)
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
    )


def route_of(line: dict[str, Any]) -> Route:
    audit = bool(line.get("audit"))
    answered = line["label"] in line["labels"]
    needs_person = line.get("route") != "accept" or audit or not answered
    probability = line.get("review_probability")
    by_chance = probability is not None and probability < 1
    would_accept = line.get("would_accept")
    if not isinstance(would_accept, bool) or not needs_person:
        drawn = line.get("reason") == "audit" or (audit and by_chance)
        would_accept = line.get("route") == "accept" or drawn
    sample_rate = _number(line.get("sample_rate"), 0, 1)
    if sample_rate is None and by_chance:
        sample_rate = probability
    if probability is None and needs_person:
        probability = sample_rate if audit and would_accept else 1.0
    calibrator = line.get("calibrator")
    if not (isinstance(calibrator, str) and CALIBRATOR_DIGEST.fullmatch(calibrator)):
        calibrator = None
    held_out = line.get("held_out")
    return Route(
        label=line["label"],
        confidence=float(line["confidence"]),
        method=line.get("method"),
        needs_person=needs_person,
        reason=line.get("reason"),
        would_accept=would_accept and answered,
        promised=line.get("promised") is True,
        calibrator=calibrator,
        held_out=held_out if isinstance(held_out, bool) else None,
        audit=audit,
        sample_rate=sample_rate,
        review_probability=probability,
    )


def _number(value: Any, lowest: float, highest: float) -> float | None:
    return float(value) if type(value) in (int, float) and lowest <= value <= highest else None


def as_json(value: Any) -> bytes:
    # Inside a JSON string, Python's escape for a lone surrogate is JSON's too.
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return text.encode("utf-8", "backslashreplace")
