"""How decisions add up to a verdict."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from sqlalchemy import bindparam, delete, exists, func, select, update
from sqlalchemy.orm import Session, aliased
from sqlalchemy.orm.attributes import set_committed_value

from review_queue.contract.states import Pending
from review_queue.db.columns import now
from review_queue.db.engine import Lock, lock
from review_queue.db.models import (
    IS_OPEN,
    BarredUser,
    CurrentDecision,
    Decision,
    Item,
    Task,
    User,
)
from review_queue.verdicts import copies, feed


class Vote(NamedTuple):
    """A current decision, or a ruling."""

    kind: str
    labels: list[str] | None
    read: int | None = None
    """The item that the person read, if they decided this one together with it."""


_WHOLE = aliased(Decision)
ITEM_READ = select(_WHOLE.item_id).where(_WHOLE.id == Decision.part_of).scalar_subquery()
CAN_LOG_IN = ~User.disabled & User.password_hash.is_not(None)
_CURRENT = (
    select(Decision.kind, Decision.labels, ITEM_READ)
    .join(CurrentDecision, CurrentDecision.decision_id == Decision.id)
    .where(CurrentDecision.item_id == bindparam("item"))
    .order_by(Decision.id)
)
_UPDATE = update(Item).where(Item.id == bindparam("item"))
_NO_VERDICT = dict.fromkeys(("verdict", "verdict_origin", "copy_of", "follows", "pending"))


def settle(
    session: Session,
    item: Item,
    needed: int,
    *,
    ruling: Vote | None = None,
    votes: Sequence[Vote] | None = None,
    alone: bool = False,
) -> None:
    """Work out the state of a locked item from its current decisions, or take a ruling.

    A caller that knows the current decisions passes them as `votes`, oldest first, and one that
    knows the item to have no copy says that it is `alone`. Each saves a statement.
    """
    if votes is None:
        votes = [Vote(*row) for row in session.execute(_CURRENT, {"item": item.id})]
    # Decisions keep the names that were chosen, and a label may have been renamed since.
    today = session.get_one(Task, item.task_id).current_labels
    given = [x._replace(labels=x.labels and today(x.labels)) for x in votes if x.kind != "skip"]
    ballots = sorted(vote.labels for vote in given if vote.labels)
    counts = {"votes": len(ballots), "ballots": ballots if len(ballots) > 1 else None}
    if ruling:
        outcome = _decided([ruling._replace(labels=today(ruling.labels or ()))])
    elif not given and not item.reopened and (original := copies.original_of(session, item)):
        outcome = original.columns(item.label)
    elif item.second_opinion:
        outcome = _outcome(session, item, given[:needed], needed)
        if outcome["state"] == "decided":
            outcome["pending"] = _after_opinions(given[needed:])
    else:
        outcome = _outcome(session, item, given, needed)
    _move(session, item, outcome | counts, alone=alone)


def _outcome(session: Session, item: Item, votes: list[Vote], needed: int) -> dict[str, Any]:
    enough = len(votes) >= max(needed, 1)
    escalated = any(vote.kind == "escalate" for vote in votes)
    if enough and not escalated and all(vote.labels == votes[0].labels for vote in votes):
        return _decided(votes)
    disputed = escalated or enough or is_stuck(session, item, needed)
    by_model = not (item.needs_person or item.reopened)
    if item.reports and by_model:  # the platform keeps its label until there is another
        pending = Pending.RULING if disputed else Pending.DECISION
        return {"state": "accepted", "pending": pending.value}
    if disputed:
        return {"state": "disputed"}
    state = "accepted" if by_model and not votes else "open"
    return {"state": state, "pending": Pending.DECISION.value if item.reports else None}


def _decided(votes: list[Vote]) -> dict[str, Any]:
    unread = all(vote.read for vote in votes)
    return {
        "state": "decided",
        "verdict": votes[0].labels,
        "copy_of": votes[0].read if unread else None,
    }


def _after_opinions(opinions: list[Vote]) -> str | None:
    if any(opinion.kind == "escalate" for opinion in opinions):
        return Pending.RULING.value
    return None if opinions else Pending.OPINION.value


def is_stuck(session: Session, item: Item, needed: int) -> bool:
    """Whether an appeal bars so many people that too few are left to decide it."""
    if not item.reopened:
        return False
    barred = select(BarredUser.user_id).filter_by(item_id=item.id, round=item.round)
    others = select(func.count()).where(CAN_LOG_IN, User.id.not_in(barred))
    return bool(session.scalar(select(barred.exists() & (others.scalar_subquery() < needed))))


def hand_over_stuck_appeals(session: Session) -> None:
    """Send the appeals that nobody may finish to a lead, after the team or a task has changed."""
    lock(session, Lock.BULK)
    bars = exists().where(BarredUser.item_id == Item.id, BarredUser.round == Item.round)
    appealed = select(Item).where(Item.id.in_(select(BarredUser.item_id)), IS_OPEN, bars)
    for item in session.scalars(appealed.order_by(Item.id).with_for_update(key_share=True)).all():
        settle(session, item, session.get_one(Task, item.task_id).decisions_needed)


def start_round(session: Session, item: Item, *, barred_users: Iterable[int] = ()) -> None:
    """Open a locked item afresh. Earlier decisions stay in the history, and no longer count."""
    session.execute(delete(CurrentDecision).where(CurrentDecision.item_id == item.id))
    item.round, item.second_opinion = item.round + 1, False
    item.held_by = item.held_until = None
    session.add_all(
        BarredUser(item_id=item.id, round=item.round, user_id=user) for user in set(barred_users)
    )
    settle(session, item, session.get_one(Task, item.task_id).decisions_needed, votes=[])


def restore_import(session: Session, item: Item, verdict: list[str], origin: str) -> None:
    """Give a locked item a verdict from elsewhere than the people on this site."""
    _move(session, item, {"state": "decided", "verdict": verdict, "verdict_origin": origin})


def _move(session: Session, item: Item, outcome: dict[str, Any], *, alone: bool = False) -> None:
    """Set these columns, take the item's copies along, and tell the feed of new final labels."""
    values = _NO_VERDICT | outcome
    verdict, had_labels = values["verdict"], item.final is not None
    moved = (item.state, item.verdict) != (values["state"], verdict)
    if moved:
        values["changed_at"] = now()
        values["overruled"] = item.label not in verdict if verdict and item.label else None
    if moved or values["pending"] != item.pending:
        values |= {"held_by": None, "held_until": None}
    update_item(session, item, **values)
    followers = [] if alone else copies.follow(session, item)
    if moved and (had_labels or item.final is not None):
        feed.publish(session, [item])
    feed.publish_by_id(session, followers)


def update_item(session: Session, item: Item, **values: Any) -> None:
    """Set columns of a locked item at once. It takes a fifth of the time that a flush does."""
    session.flush()
    if changes := {name: new for name, new in values.items() if getattr(item, name) != new}:
        session.connection().execute(_UPDATE, changes | {"item": item.id})
        for name, new in changes.items():
            set_committed_value(item, name, new)
