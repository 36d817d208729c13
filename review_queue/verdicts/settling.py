"""How decisions add up to a verdict."""

from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import bindparam, delete, select, update
from sqlalchemy.orm import Session
from sqlalchemy.orm.attributes import set_committed_value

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
_UPDATE = update(Item).where(Item.id == bindparam("item"))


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
        votes = [(x.kind, x.labels) for x in session.execute(_CURRENT, {"item": item.id})]
    # Decisions keep the names that were chosen, and a label may have been renamed since.
    today = session.get_one(Task, item.task_id).current_labels
    ballots = sorted(today(labels) for kind, labels in votes if kind == "label" and labels)
    counts = {"votes": len(ballots), "ballots": ballots if len(ballots) > 1 else None}

    verdict: list[str] | None
    if ruling:
        state, verdict = "decided", today(ruling)
    elif any(kind == "escalate" for kind, _ in votes):
        state, verdict = "disputed", None
    elif len(ballots) < needed:
        wanted = item.needs_person or item.reopened or ballots
        state, verdict = "open" if wanted else "accepted", None
    elif ballots[0] == ballots[-1]:
        state, verdict = "decided", ballots[0]
    else:
        state, verdict = "disputed", None
    _move(session, item, state, verdict, counts | {"verdict_origin": None})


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
    _move(session, item, state, verdict, {"verdict_origin": origin})


def _move(
    session: Session, item: Item, state: str, verdict: list[str] | None, values: dict[str, Any]
) -> None:
    if (item.state, item.verdict) == (state, verdict):
        update_item(session, item, **values)
        return
    had_labels = item.final is not None
    update_item(
        session,
        item,
        state=state,
        verdict=verdict,
        changed_at=now(),
        overruled=item.label not in verdict if verdict and item.label else None,
        held_by=None,
        held_until=None,
        **values,
    )
    if had_labels or item.final is not None or state == "dropped":
        feed.publish(session, [item])


def update_item(session: Session, item: Item, **values: Any) -> None:
    """Set columns of a locked item at once. It takes a fifth of the time that a flush does."""
    session.flush()
    if changes := {name: new for name, new in values.items() if getattr(item, name) != new}:
        session.connection().execute(_UPDATE, changes | {"item": item.id})
        for name, new in changes.items():
            set_committed_value(item, name, new)
