"""An item's history as its page shows it: the events, each with the words that go with it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from review_queue.db.columns import AnyRow
from review_queue.db.models import (
    DECIDED_BY,
    Appeal,
    Event,
    EventKind,
    Guidelines,
    Item,
    Prediction,
    Report,
    Revision,
    Run,
    User,
)
from review_queue.db.predictions import read_prediction
from review_queue.review.decision_log import DecisionLog
from review_queue.wording import duration, percent

EVENTS = 200
_PREDICTIONS = 20
"""An item's page lists so many of its latest events and predictions."""
_GIVERS = {"model": "the model", "person": "a person"}


@dataclass(frozen=True, kw_only=True)
class Entry:
    kind: str
    """An event's or a decision's kind, or "enqueued", "withdrawn" or "purged"."""
    at: datetime
    who: str | None = None
    user_id: int | None = None
    labels: Sequence[str] | None = None
    """With the names that they had at the time."""
    note: str = ""
    details: Sequence[str] = ()
    read: Item | None = None
    """The other item that a person read for it."""
    counts: bool = False
    """Whether it is a moderator's decision that counts now."""
    void: str | None = None
    """Why a decision no longer counts."""


@dataclass(frozen=True)
class Timeline:
    entries: list[Entry]
    is_cut: bool

    @property
    def votes(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.counts and entry.kind != "skip"]

    def last_by(self, user_id: int) -> datetime | None:
        return max((entry.at for entry in self.entries if entry.user_id == user_id), default=None)


def of(session: Session, item: Item) -> Timeline:
    latest = select(Event).filter_by(item_id=item.id).order_by(Event.id.desc()).limit(EVENTS)
    events = session.scalars(latest).all()[::-1]
    decisions = {entry.id: entry for entry in DecisionLog.of(session, item).entries}
    entries = [Entry(kind="enqueued", at=item.created_at)]
    for event in events:
        if event.kind == EventKind.DECISION:
            entries.append(_decision(session, item, decisions[event.source], decisions))
        else:
            entries.append(_other(session, item, event))
    if item.purged_at:
        entries.append(Entry(kind="purged", at=item.purged_at))
    return Timeline(entries, is_cut=len(events) == EVENTS)


def predictions(session: Session, item_id: int) -> list[tuple[Run, dict[str, Any]]]:
    """The item's latest predictions, newest first."""
    runs = select(Run).join(Prediction).where(Prediction.item_id == item_id)
    return [
        (run, read_prediction(session, item_id, run.id))
        for run in session.scalars(runs.order_by(Run.id.desc()).limit(_PREDICTIONS))
    ]


def _decision(session: Session, item: Item, made: AnyRow, every: dict[int, AnyRow]) -> Entry:
    name = session.get_one(User, made.user_id).name
    entry = Entry(kind=made.kind, at=made.created_at, who=name, user_id=made.user_id)
    if made.kind == "undo":
        return entry
    details = [] if made.read else [f"took {duration(made.seconds or 0)}"]
    details.append("saw the guess" if made.guess_visible else "blind")
    if made.guidelines_id:
        details.append(f"guidelines {session.get_one(Guidelines, made.guidelines_id).version}")
    void = "earlier round" if made.round != item.round and made.kind != "reopen" else None
    return replace(
        entry,
        labels=made.labels,
        note=made.note,
        details=details,
        read=_item_read(session, item, made.read),
        counts=made.is_current,
        void="undone" if any(x.undoes == made.id for x in every.values()) else void,
    )


def _other(session: Session, item: Item, event: Event) -> Entry:
    facts, entry = event.facts or {}, Entry(kind=event.kind, at=event.created_at)
    version = [f"version {facts['version']}"] if "version" in facts else []
    match event.kind:
        case EventKind.IMPORT:
            old = [f"in place of {', '.join(facts['replaced'])}"] if "replaced" in facts else []
            return replace(entry, labels=event.labels, details=[f"from {facts['origin']}", *old])
        case EventKind.APPEAL:
            against = f"against {', '.join(event.labels or ())}, by {_GIVERS[facts['decided_by']]}"
            reason = session.get_one(Appeal, event.source).reason
            return replace(entry, note=reason, details=[against])
        case EventKind.REPORT:
            report = None if item.purged_at else session.get(Report, event.source)
            return replace(entry, note=report.reason if report else "")
        case EventKind.EDIT:
            old_text = session.get(Revision, (item.id, event.source))
            return replace(entry, note=old_text.text if old_text else "", details=version)
    if event.labels is None:
        return replace(entry, kind="withdrawn", details=version)
    giver = _GIVERS[DECIDED_BY[facts.get("state", "accepted")]]
    return replace(
        entry,
        labels=event.labels,
        details=[*version, f"by {giver}", *_acceptance(facts)],
        read=_item_read(session, item, facts.get("follows")),
    )


def _acceptance(facts: dict[str, Any]) -> list[str]:
    if "confidence" not in facts:
        return []
    return [
        f"{percent(facts['confidence'])} confidence",
        f"calibrator {facts['calibrator']}" if "calibrator" in facts else "no calibrator",
        "under a guarantee" if facts.get("promised") else "without a guarantee",
    ]


def _item_read(session: Session, item: Item, other_id: int | None) -> Item | None:
    return session.get(Item, other_id) if other_id and other_id != item.id else None
