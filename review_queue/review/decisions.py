"""Recording a moderator's decision, and undoing it.

The statements that run for every item are built once, since building takes longer than running.
"""

from dataclasses import dataclass
from datetime import timedelta
from enum import Enum, auto

from sqlalchemy import (
    bindparam,
    select,
)
from sqlalchemy.orm import Session

from review_queue import limits
from review_queue.db.columns import Id, now
from review_queue.db.models import Action, CurrentDecision, Decision, Item, SeenGuess, Task
from review_queue.errors import QueueError
from review_queue.verdicts import settling

_USER = bindparam("user", type_=Id)
_SENT = select(Decision).where(Decision.nonce == bindparam("nonce"))
_RECENT = (
    select(Decision.id)
    .where(Decision.user_id == _USER)
    .order_by(Decision.created_at.desc())
    .limit(50)
)
_LATEST = (
    select(Decision)
    .join(
        CurrentDecision,
        (CurrentDecision.item_id == Decision.item_id) & (CurrentDecision.user_id == _USER),
    )
    .where(Decision.id.in_(_RECENT.correlate(None)), CurrentDecision.decision_id == Decision.id)
    .order_by(Decision.id.desc())
    .limit(1)
)


@dataclass(frozen=True, kw_only=True)
class Ticket:
    """What one person was shown, and when. It comes back with their decision."""

    item_id: int
    user_id: int
    run_id: int
    round: int
    guidelines_id: int | None
    guess_visible: bool
    shown_at: float
    nonce: str


class Outcome(Enum):
    COUNTED = auto()
    REPEATED = auto()
    """The same decision was already stored."""
    ALREADY_DECIDED = auto()
    """This person has made another decision on the item, which stays."""
    TOO_LATE = auto()
    """A lead has ruled or reopened meanwhile. The decision is kept in the history only."""
    PURGED = auto()


def decide(
    session: Session, ticket: Ticket, action: Action, labels: list[str] | None, note: str = ""
) -> Outcome:
    """Record a decision, whether or not its lease has run out."""
    item = lock_item(session, ticket.item_id)
    if item.purged_at:
        return Outcome.PURGED
    labels = sorted(set(labels)) if labels and action == "label" else None
    current = session.get(CurrentDecision, (item.id, ticket.user_id))
    earlier = already_sent(session, ticket)
    if earlier is None and current and not current.skipped:
        earlier = session.get_one(Decision, current.decision_id)
    if earlier:
        same = (earlier.kind, earlier.labels, earlier.note) == (action, labels, note)
        return Outcome.REPEATED if same else Outcome.ALREADY_DECIDED

    decision = record(session, ticket, action, labels, note)
    late = ticket.round != item.round or current_ruling(session, item)
    if not late:
        current = current or CurrentDecision(item_id=item.id, user_id=ticket.user_id)
        current.decision_id, current.skipped = decision.id, action == "skip"
        session.add(current)
        if action != "skip":
            _settle_again(session, item)
    if item.held_by == ticket.user_id:
        item.held_by = item.held_until = None
    return Outcome.TOO_LATE if late else Outcome.COUNTED


def _settle_again(session: Session, item: Item) -> None:
    if item.state == "accepted":
        item.review_probability = 1.0  # it closed while they read it; no audit drew it
    needed = session.get_one(Task, item.task_id).decisions_needed
    if item.state in ("decided", "disputed"):
        needed = min(needed, item.votes)  # it may have been settled when fewer were needed
    settling.settle(session, item, needed)


def undo(
    session: Session, user_id: int, decision_id: int, lease: timedelta = limits.LEASE
) -> Decision:
    """Withdraw one's own decision and take its item back. Returns the withdrawn decision."""
    decision = session.get(Decision, decision_id)
    if decision is None or decision.user_id != user_id:
        raise QueueError("You can undo only your own decisions.")
    item = lock_item(session, decision.item_id)
    current = session.get(CurrentDecision, (item.id, user_id))
    if item.purged_at or decision.round != item.round or current_ruling(session, item):
        raise QueueError("A lead has dealt with that item since, so it cannot be undone.")
    if current is None or current.decision_id != decision.id:
        return decision  # sent twice
    taken = item.held_by not in (None, user_id) and item.held_until and item.held_until > now()
    if decision.kind == "skip" and taken:
        raise QueueError("Someone else has that item now.")
    session.delete(current)
    session.add(
        Decision(
            item_id=item.id, user_id=user_id, round=item.round, kind="undo", undoes=decision.id
        )
    )
    if decision.kind != "skip":
        settling.settle(session, item, session.get_one(Task, item.task_id).decisions_needed)
    if item.state == "open":
        item.held_by, item.held_until = user_id, now() + lease
    return decision


def record(
    session: Session, ticket: Ticket, kind: str, labels: list[str] | None, note: str
) -> Decision:
    """Append to an item's history."""
    moment = now()
    decision = Decision(
        item_id=ticket.item_id,
        user_id=ticket.user_id,
        round=ticket.round,
        kind=kind,
        labels=labels,
        note=note,
        seconds=round(max(0.0, moment.timestamp() - ticket.shown_at), 3),
        guidelines_id=ticket.guidelines_id,
        guess_visible=ticket.guess_visible
        or has_seen_guess(session, ticket.item_id, ticket.user_id),
        nonce=ticket.nonce,
        created_at=moment,
    )
    session.add(decision)
    session.flush()
    return decision


def already_sent(session: Session, ticket: Ticket) -> Decision | None:
    """The decision that this very form has already made."""
    return session.scalar(_SENT, {"nonce": ticket.nonce})


def lock_item(session: Session, item_id: int) -> Item:
    """The item as it is now, which nobody else can change until the transaction ends."""
    return session.get_one(
        Item, item_id, with_for_update={"key_share": True}, populate_existing=True
    )


def current_ruling(session: Session, item: Item) -> Decision | None:
    """The lead's ruling that gave the item its verdict, if one did."""
    if item.state != "decided":
        return None
    history = select(Decision).where(Decision.item_id == item.id, Decision.round == item.round)
    rulings = [decision for decision in session.scalars(history) if decision.kind == "ruling"]
    return max(rulings, key=lambda decision: decision.id, default=None)


def has_seen_guess(session: Session, item_id: int, user_id: int) -> bool:
    return session.get(SeenGuess, (item_id, user_id)) is not None


def mark_guess_seen(session: Session, item_id: int, user_id: int) -> None:
    """Mark this person's later decisions on the item as made with the guess in mind."""
    lock_item(session, item_id)
    if not has_seen_guess(session, item_id, user_id):
        session.add(SeenGuess(item_id=item_id, user_id=user_id))


def has_decided(session: Session, item_id: int, user_id: int) -> bool:
    current = session.get(CurrentDecision, (item_id, user_id))
    return current is not None and not current.skipped


def next_to_undo(session: Session, user_id: int) -> Decision | None:
    """The decision that this person would undo next."""
    return session.scalar(_LATEST, {"user": user_id})
