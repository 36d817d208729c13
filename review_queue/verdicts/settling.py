"""How decisions add up to a verdict."""

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from review_queue.db.columns import now
from review_queue.db.models import CurrentDecision, Decision, Item
from review_queue.verdicts import feed

_CURRENT = (
    select(Decision.kind, Decision.labels)
    .join(CurrentDecision, CurrentDecision.decision_id == Decision.id)
    .where(CurrentDecision.item_id == bindparam("item"))
)


def settle(session: Session, item: Item, needed: int, *, ruling: list[str] | None = None) -> None:
    """Work out the state of a locked item from its current decisions, or take a ruling."""
    current = session.execute(_CURRENT, {"item": item.id}).all()
    ballots = sorted(labels for kind, labels in current if kind == "label" and labels)
    item.votes = len(ballots)
    item.ballots = ballots if len(ballots) > 1 else None

    if ruling:
        move(session, item, "decided", ruling)
    elif any(kind == "escalate" for kind, _ in current):
        move(session, item, "disputed")
    elif len(ballots) < needed:
        wanted = item.needs_person or item.round or ballots
        move(session, item, "open" if wanted else "accepted")
    elif ballots[0] == ballots[-1]:
        move(session, item, "decided", ballots[0])
    else:
        move(session, item, "disputed")


def move(session: Session, item: Item, state: str, verdict: list[str] | None = None) -> None:
    """Put a locked item in a state, and tell the feed if its final labels change."""
    if (item.state, item.verdict) == (state, verdict):
        return
    had_labels = item.final is not None
    item.state, item.verdict, item.changed_at = state, verdict, now()
    item.overruled = item.label not in verdict if verdict and item.label else None
    item.held_by = item.held_until = None
    if had_labels or item.final is not None or state == "dropped":
        feed.publish(session, [item])
