"""All that has happened to one item, in order: decisions, imports, appeals and edits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from review_queue.db.models import (
    Appeal,
    CurrentDecision,
    Decision,
    Guidelines,
    ImportedLabel,
    Item,
    Prediction,
    Revision,
    Run,
    User,
)
from review_queue.db.predictions import read_prediction
from review_queue.wording import duration, percent

_PREDICTIONS = 20
"""An item's page lists so many of its latest predictions."""


@dataclass(frozen=True, kw_only=True)
class Event:
    kind: str
    """A decision's kind, or "enqueued", "accepted", "imported", "appeal", "edit" or "purged"."""
    at: datetime
    who: str | None = None
    user_id: int | None = None
    labels: Sequence[str] | None = None
    """With the names that they had at the time."""
    note: str = ""
    details: Sequence[str] = ()
    counts: bool = False
    """Whether it is a moderator's decision that counts now."""
    undone_at: datetime | None = None
    superseded: bool = False
    """Whether it belongs to an earlier round."""


@dataclass(frozen=True)
class Timeline:
    events: list[Event]

    @property
    def votes(self) -> list[Event]:
        return [event for event in self.events if event.counts and event.kind != "skip"]

    def last_by(self, user_id: int) -> datetime | None:
        return max((event.at for event in self.events if event.user_id == user_id), default=None)


def of(session: Session, item: Item) -> Timeline:
    events = [
        Event(kind="enqueued", at=item.created_at),
        *_decisions(session, item),
        *_imports(session, item),
        *_appeals(session, item),
        *_edits(session, item),
    ]
    events.sort(key=lambda event: max(event.at, item.created_at))  # an import may have come first
    if item.state == "accepted":
        events.append(_acceptance(item))
    if item.purged_at:
        events.append(Event(kind="purged", at=item.purged_at))
    return Timeline(events)


def predictions(session: Session, item_id: int) -> list[tuple[Run, dict[str, Any]]]:
    """The item's latest predictions, newest first."""
    runs = select(Run).join(Prediction).where(Prediction.item_id == item_id)
    return [
        (run, read_prediction(session, item_id, run.id))
        for run in session.scalars(runs.order_by(Run.id.desc()).limit(_PREDICTIONS))
    ]


def _decisions(session: Session, item: Item) -> Iterator[Event]:
    rows = session.execute(
        select(Decision, User.name, Guidelines.version)
        .join(User, User.id == Decision.user_id)
        .outerjoin(Guidelines, Guidelines.id == Decision.guidelines_id)
        .where(Decision.item_id == item.id)
        .order_by(Decision.id)
    ).all()
    current = set(session.scalars(select(CurrentDecision.decision_id).filter_by(item_id=item.id)))
    undone_at = {decision.undoes: decision.created_at for decision, *_ in rows}
    for decision, name, version in rows:
        if decision.kind == "undo":
            continue
        yield Event(
            kind=decision.kind,
            at=decision.created_at,
            who=name,
            user_id=decision.user_id,
            labels=decision.labels,
            note=decision.note,
            details=[
                f"took {duration(decision.seconds or 0)}",
                "saw the guess" if decision.guess_visible else "blind",
                *([f"guidelines {version}"] if version else []),
            ],
            counts=decision.id in current,
            undone_at=undone_at.get(decision.id),
            superseded=decision.round != item.round and decision.kind != "reopen",
        )


def _imports(session: Session, item: Item) -> Iterator[Event]:
    for each in session.scalars(select(ImportedLabel).filter_by(item_id=item.id)):
        replaced = [f"in place of {', '.join(each.replaced)}"] if each.replaced else []
        yield Event(
            kind="imported",
            at=each.created_at,
            labels=each.labels,
            details=[f"from {each.origin}", *replaced],
            superseded=each.revision != item.revision,
        )


def _appeals(session: Session, item: Item) -> Iterator[Event]:
    for each in session.scalars(select(Appeal).filter_by(item_id=item.id)):
        giver = "the model" if each.decided_by == "model" else "a person"
        against = f"against {', '.join(each.labels)}, given by {giver}"
        yield Event(kind="appeal", at=each.created_at, note=each.reason, details=[against])


def _edits(session: Session, item: Item) -> Iterator[Event]:
    for each in session.scalars(select(Revision).filter_by(item_id=item.id)):
        final = [each.label] if each.state == "accepted" else each.verdict
        standing = f"it was {each.state}" + (f" as {', '.join(final)}" if final else "")
        yield Event(kind="edit", at=each.replaced_at, note=each.text, details=[standing])


def _acceptance(item: Item) -> Event:
    details = [
        f"{percent(item.confidence)} confidence" + (f" by {item.method}" if item.method else ""),
        f"calibrator {item.calibrator}" if item.calibrator else "no calibrator",
        "under a guarantee" if item.promised else "without a guarantee",
    ]
    return Event(kind="accepted", at=item.changed_at, labels=[item.label], details=details)
