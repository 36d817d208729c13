"""A moderator's work: take the next item, decide, undo.

The statements that run for every item are built once, since building takes longer than running.
"""

from dataclasses import dataclass
from datetime import timedelta
from enum import Enum, auto
from functools import cache

from sqlalchemy import (
    ColumnElement,
    Executable,
    bindparam,
    delete,
    exists,
    func,
    or_,
    select,
    update,
)
from sqlalchemy.orm import Session

from review_queue import limits, verdicts
from review_queue.columns import Id, now
from review_queue.errors import QueueError
from review_queue.models import IS_OPEN, Action, Decision, Item, Sighting, Standing, Task

COUNT_UP_TO = 1_000
"""The review page stops counting here, so that it costs the same in a queue of any size."""

_USER, _TASK = bindparam("user", type_=Id), bindparam("task", type_=Id)
_SENT = select(Decision).where(Decision.nonce == bindparam("nonce"))
_RECENT = (
    select(Decision.id)
    .where(Decision.user_id == _USER)
    .order_by(Decision.created_at.desc())
    .limit(50)
)
_LATEST = (
    select(Decision)
    .join(Standing, (Standing.item_id == Decision.item_id) & (Standing.user_id == _USER))
    .where(Decision.id.in_(_RECENT.correlate(None)), Standing.decision_id == Decision.id)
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


@dataclass(frozen=True)
class Backlog:
    """Why there is no item for someone. Counts stop at COUNT_UP_TO."""

    held: int
    skipped: int
    for_others: int


def claim(
    session: Session, user_id: int, task_id: int | None = None, lease: timedelta = limits.LEASE
) -> Item | None:
    """Lease the item that this person already holds, or else the most doubtful free one."""
    moment = now()
    values = {"user": user_id, "task": task_id, "now": moment, "until": moment + lease}
    for statement in _claims(in_task=task_id is not None):
        if item := session.scalar(statement, values):
            return item
    return None


@cache
def _claims(*, in_task: bool) -> list[Executable]:
    """One person holds an item at a time, however many decisions it needs. The lease is in the
    item's own row, so one statement can both test and take it."""
    mine = select(Item.id).where(Item.held_by == _USER).order_by(Item.held_until.desc())
    free = (
        select(Item.id)
        .where(IS_OPEN, or_(Item.held_until.is_(None), Item.held_until < bindparam("now")))
        .where(~_has_had_turn())
        .order_by(Item.priority, Item.id)
    )
    if in_task:
        mine = mine.where(Item.task_id + 0 == _TASK)  # keeps the planner on the lease index
        free = free.where(Item.task_id == _TASK)
    firsts = [x.limit(1).with_for_update(skip_locked=True, key_share=True) for x in (mine, free)]
    return [
        update(Item)
        .where(Item.id == first.correlate(None).scalar_subquery())
        .values(held_by=_USER, held_until=bindparam("until"))
        .returning(Item)
        .execution_options(synchronize_session=False, populate_existing=True, dml_strategy="orm")
        for first in firsts
    ]


def release(session: Session, user_id: int) -> None:
    """Give back whatever this person holds."""
    held = select(Item.id).where(Item.held_by == user_id)
    session.execute(
        update(Item)
        .where(Item.id.in_(held.with_for_update(skip_locked=True, key_share=True).correlate(None)))
        .values(held_by=None, held_until=None)
        .execution_options(synchronize_session=False)
    )


def decide(
    session: Session, ticket: Ticket, action: Action, labels: list[str] | None, note: str = ""
) -> Outcome:
    """Record a decision, whether or not its lease has run out."""
    item = locked(session, ticket.item_id)
    if item.purged_at:
        return Outcome.PURGED
    labels = sorted(set(labels)) if labels and action == "label" else None
    standing = session.get(Standing, (item.id, ticket.user_id))
    earlier = sent_with(session, ticket)
    if earlier is None and standing and not standing.skipped:
        earlier = session.get_one(Decision, standing.decision_id)
    if earlier:
        same = (earlier.kind, earlier.labels, earlier.note) == (action, labels, note)
        return Outcome.REPEATED if same else Outcome.ALREADY_DECIDED

    decision = record(session, ticket, action, labels, note)
    late = ticket.round != item.round or ruling(session, item)
    if not late:
        standing = standing or Standing(item_id=item.id, user_id=ticket.user_id)
        standing.decision_id, standing.skipped = decision.id, action == "skip"
        session.add(standing)
        if action != "skip":
            _settle_again(session, item)
    if item.held_by == ticket.user_id:
        item.held_by = item.held_until = None
    return Outcome.TOO_LATE if late else Outcome.COUNTED


def _settle_again(session: Session, item: Item) -> None:
    if item.state == "accepted":
        item.review_probability = 1.0  # closed while they read it, not drawn for the audit
    needed = session.get_one(Task, item.task_id).decisions_needed
    if item.state in ("decided", "disputed"):
        needed = min(needed, item.votes)  # it may have been settled when fewer were needed
    verdicts.settle(session, item, needed)


def undo(
    session: Session, user_id: int, decision_id: int, lease: timedelta = limits.LEASE
) -> Decision:
    """Withdraw one's own decision and take its item back. Returns the withdrawn decision."""
    decision = session.get(Decision, decision_id)
    if decision is None or decision.user_id != user_id:
        raise QueueError("You can undo only your own decisions.")
    item = locked(session, decision.item_id)
    standing = session.get(Standing, (item.id, user_id))
    if item.purged_at or decision.round != item.round or ruling(session, item):
        raise QueueError("A lead has dealt with that item since, so it cannot be undone.")
    if standing is None or standing.decision_id != decision.id:
        return decision  # sent twice
    taken = item.held_by not in (None, user_id) and item.held_until and item.held_until > now()
    if decision.kind == "skip" and taken:
        raise QueueError("Someone else has that item now.")
    session.delete(standing)
    session.add(
        Decision(
            item_id=item.id, user_id=user_id, round=item.round, kind="undo", undoes=decision.id
        )
    )
    if decision.kind != "skip":
        verdicts.settle(session, item, session.get_one(Task, item.task_id).decisions_needed)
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
        guess_visible=ticket.guess_visible or has_seen(session, ticket.item_id, ticket.user_id),
        nonce=ticket.nonce,
        created_at=moment,
    )
    session.add(decision)
    session.flush()
    return decision


def sent_with(session: Session, ticket: Ticket) -> Decision | None:
    """The decision that this very form has already made."""
    return session.scalar(_SENT, {"nonce": ticket.nonce})


def locked(session: Session, item_id: int) -> Item:
    """The item as it is now, which nobody else can change until the transaction ends."""
    return session.get_one(
        Item, item_id, with_for_update={"key_share": True}, populate_existing=True
    )


def ruling(session: Session, item: Item) -> Decision | None:
    """The lead's ruling that gave the item its verdict, if one did."""
    if item.state != "decided":
        return None
    history = select(Decision).where(Decision.item_id == item.id, Decision.round == item.round)
    rulings = [decision for decision in session.scalars(history) if decision.kind == "ruling"]
    return max(rulings, key=lambda decision: decision.id, default=None)


def has_seen(session: Session, item_id: int, user_id: int) -> bool:
    return session.get(Sighting, (item_id, user_id)) is not None


def note_sighting(session: Session, item_id: int, user_id: int) -> None:
    """Mark this person's later decisions on the item as made with the guess in mind."""
    locked(session, item_id)
    if not has_seen(session, item_id, user_id):
        session.add(Sighting(item_id=item_id, user_id=user_id))


def has_decided(session: Session, item_id: int, user_id: int) -> bool:
    standing = session.get(Standing, (item_id, user_id))
    return standing is not None and not standing.skipped


def latest(session: Session, user_id: int) -> Decision | None:
    """The decision that this person would undo next."""
    return session.scalar(_LATEST, {"user": user_id})


def forget_skips(session: Session, user_id: int) -> None:
    session.execute(delete(Standing).where(Standing.user_id == user_id, Standing.skipped))


def waiting(session: Session, task_id: int | None) -> int:
    """Open items, up to COUNT_UP_TO."""
    return session.scalar(_count_all(in_task=task_id is not None), {"task": task_id})


def backlog(session: Session, user_id: int, task_id: int | None) -> Backlog:
    def count(condition: ColumnElement[bool]) -> int:
        statement = _count(condition, in_task=task_id is not None)
        return session.scalar(statement, {"user": user_id, "task": task_id})

    return Backlog(
        held=count(~_has_had_turn()),
        skipped=count(_has_had_turn(Standing.skipped.is_(True))),
        for_others=count(_has_had_turn(Standing.skipped.is_(False))),
    )


def _count(*conditions: ColumnElement[bool], in_task: bool) -> Executable:
    items = select(Item.id).where(IS_OPEN, *conditions)
    if in_task:
        items = items.where(Item.task_id == _TASK)
    some = items.order_by(Item.priority, Item.id).limit(COUNT_UP_TO).subquery()
    return select(func.count()).select_from(some)


_count_all = cache(_count)


def _has_had_turn(*conditions: ColumnElement[bool]) -> ColumnElement[bool]:
    return exists().where(Standing.item_id == Item.id, Standing.user_id == _USER, *conditions)
