"""A route: the model's answer for one text, and whether a person must see it."""

import re
from collections.abc import Mapping
from enum import StrEnum
from typing import Any, NamedTuple, Self

CALIBRATOR_DIGEST = re.compile("[0-9a-f]{12}")
LIKELY = 0.5
"""A label whose own score reaches this is part of the answer."""


class Reason(StrEnum):
    """Why a text goes to a person. Another classifier may give a reason in its own words."""

    NO_ANSWER = "no answer"
    UNREADABLE = "unreadable"
    NOT_READ_WHOLE = "not read whole"
    DISGUISED = "disguised"
    IMITATES_PROMPT = "imitates the prompt"
    OTHER_LANGUAGE = "other language"
    NEEDS_LABELS = "needs labels"
    """The model only guesses until verdicts have taught it."""
    MISSING_EVIDENCE = "missing evidence"
    ALWAYS_REVIEW = "always review"
    LOW_CONFIDENCE = "low confidence"
    POSSIBLE_MISS = "possible miss"
    AUDIT = "audit"
    SAMPLE = "sample"
    """`learn` waits for its verdict."""
    NO_GUARANTEE = "no guarantee"
    """It is held, with a provisional label."""
    APPEAL = "appeal"
    EDIT = "edit"
    """It is an edit of a text that a person had acted on."""
    WATCHED_AUTHOR = "watched author"
    COPY = "copy"
    """It shares the verdict of the same text under another id, or waits for that verdict."""


def answered_labels(label: str, scores: Mapping[str, float] | None) -> list[str]:
    """The labels that become final if the answer is accepted, in the form of a verdict.

    The harmless label has no score, and stands alone.
    """
    if not scores or label not in scores:
        return [label] if label else []
    return sorted({label, *(name for name, score in scores.items() if score >= LIKELY)})


class Route(NamedTuple):
    """The names are those of a predictions line and of an item's columns.

    Long jobs store it as a plain tuple, so a new field comes last and has a default.
    """

    label: str
    confidence: float
    method: str | None
    needs_person: bool
    reason: str | None
    would_accept: bool
    """Whether routing alone accepts it, before any sampling."""
    promised: bool
    calibrator: str | None
    held_out: bool | None
    """None where a line does not say. `measures` is what to go by."""
    audit: bool
    sample_rate: float | None
    review_probability: float | None
    scores: dict[str, float] | None = None
    """Each label's own probability, where labels do not compete."""

    @property
    def measures(self) -> bool:
        """Whether its verdict cannot have taught the calibrator that routed it."""
        return self.calibrator is None if self.held_out is None else self.held_out

    @classmethod
    def decided(
        cls,
        *,
        label: str,
        confidence: float,
        method: str | None,
        doubt: str | None,
        audit: bool = False,
        sample_rate: float | None = None,
        promised: bool = False,
        calibrator: str | None = None,
        held_out: bool | None = None,
        scores: dict[str, float] | None = None,
    ) -> Self:
        """`doubt` is why routing alone wants a person, or None where it accepts the answer."""
        reason = doubt or (Reason.AUDIT if audit else None)
        return cls(
            label=label,
            confidence=confidence,
            method=method,
            needs_person=reason is not None,
            reason=reason and str(reason),
            would_accept=doubt is None,
            promised=promised,
            calibrator=calibrator,
            held_out=held_out,
            audit=audit,
            sample_rate=sample_rate,
            review_probability=1.0 if doubt else sample_rate,
            scores=scores,
        )

    @classmethod
    def of(cls, line: Mapping[str, Any]) -> Self:
        """Read a checked line. Other tools' lines, and older ones, leave much unsaid, and may use
        the optional names for other things."""
        audit, reason = bool(line.get("audit")), line.get("reason")
        answered = line["label"] in line["labels"]
        needs_person = line.get("route") != "accept" or audit or not answered
        probability = line.get("review_probability")
        by_chance = probability is not None and probability < 1
        would_accept = line.get("would_accept")
        if not needs_person:
            would_accept = True
        elif not isinstance(would_accept, bool):
            would_accept = line.get("route") == "accept" or (audit and by_chance)
            if line.get("decided_by") and line.get("evidence"):
                would_accept = reason is None  # In such an export only the reason is up to date.
            would_accept |= reason == Reason.AUDIT
        sample_rate = _share(line.get("sample_rate"))
        if sample_rate is None and by_chance:
            sample_rate = probability
        if probability is None and needs_person:
            probability = sample_rate if audit and would_accept else 1.0
        calibrator, held_out = line.get("calibrator"), line.get("held_out")
        named = isinstance(calibrator, str) and CALIBRATOR_DIGEST.fullmatch(calibrator)
        return cls(
            label=line["label"],
            confidence=float(line["confidence"]),
            method=line.get("method"),
            needs_person=needs_person,
            reason=reason,
            would_accept=would_accept and answered,
            promised=line.get("promised") is True,
            calibrator=calibrator if named else None,
            held_out=held_out if isinstance(held_out, bool) else None,
            audit=audit,
            sample_rate=sample_rate,
            review_probability=probability,
            scores=_scores(line.get("scores"), line["labels"]),
        )

    def to_person(self, reason: str) -> Self:
        """The same answer, which a person must see whatever its confidence."""
        return self._replace(
            would_accept=False,
            needs_person=True,
            promised=False,
            reason=str(reason),
            review_probability=1.0,
        )

    def line_fields(self) -> dict[str, Any]:
        """What a predictions line says of it."""
        fields = self._asdict()
        return {"route": "review" if fields.pop("needs_person") else "accept"} | fields


def _share(value: Any) -> float | None:
    return float(value) if type(value) in (int, float) and 0 <= value <= 1 else None


def _scores(value: Any, labels: list[str]) -> dict[str, float] | None:
    if not isinstance(value, dict) or not value or not value.keys() <= set(labels):
        return None
    scores = {name: share for name, x in value.items() if (share := _share(x)) is not None}
    return scores if len(scores) == len(value) else None
