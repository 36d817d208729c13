"""How decisions add up to a verdict."""

from collections.abc import Iterable, Sequence

from sqlalchemy import bindparam, delete, select
from sqlalchemy.orm import Session

from review_queue.db.columns import now
from review_queue.db.models import BarredUser, CurrentDecision, Decision, Item, Task
from review_queue.verdicts import feed

Vote = tuple[str, list[str] | None]
"""The kind and the labels of a current decision."""

_CURRENT = (
    select(Decision.kind, Decision.labels)
    .join(CurrentDecision, CurrentDecision.decision_id == Decision.id)
    .where(CurrentDecision.item_id == bindparam("item"))
)


def settle(
    session: Session,
    item: Item,
    needed: int,
    *,
    ruling: list[str] | None = None,
    votes: Sequence[Vote] | None = None,
) -> None:
    """Work out the state of a locked item from its current decisions, or take a ruling.

    A caller that knows the current decisions passes them as `votes`, to save a statement.
    """
    if votes is None:
        votes = session.execute(_CURRENT, {"item": item.id}).tuples().all()
    # Decisions keep the names that were chosen, and a label may have been renamed since.
    today = session.get_one(Task, item.task_id).current_labels
    ballots = sorted(today(labels) for kind, labels in votes if kind == "label" and labels)
    item.votes = len(ballots)
    item.ballots = ballots if len(ballots) > 1 else None

    if ruling:
        move(session, item, "decided", today(ruling))
    elif any(kind == "escalate" for kind, _ in votes):
        move(session, item, "disputed")
    elif len(ballots) < needed:
        wanted = item.needs_person or item.reopened or ballots
        move(session, item, "open" if wanted else "accepted")
    elif ballots[0] == ballots[-1]:
        move(session, item, "decided", ballots[0])
    else:
        move(session, item, "disputed")


def start_round(session: Session, item: Item, *, barred_users: Iterable[int] = ()) -> None:
    """Open a locked item afresh. Earlier decisions stay in the history, and no longer count."""
    session.execute(delete(CurrentDecision).where(CurrentDecision.item_id == item.id))
    item.round, item.votes, item.ballots = item.round + 1, 0, None
    item.held_by = item.held_until = None
    session.add_all(
        BarredUser(item_id=item.id, round=item.round, user_id=user) for user in set(barred_users)
    )
    move(session, item, "open")


def move(
    session: Session,
    item: Item,
    state: str,
    verdict: list[str] | None = None,
    *,
    origin: str | None = None,
) -> None:
    """Put a locked item in a state, and tell the feed if its final labels change.

    `origin` says where a verdict came from, if not from the people on this site.
    """
    item.verdict_origin = origin
    if (item.state, item.verdict) == (state, verdict):
        return
    had_labels = item.final is not None
    item.state, item.verdict, item.changed_at = state, verdict, now()
    item.overruled = item.label not in verdict if verdict and item.label else None
    item.held_by = item.held_until = None
    if had_labels or item.final is not None or state == "dropped":
        feed.publish(session, [item])
