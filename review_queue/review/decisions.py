"""Recording a moderator's decision, and undoing it.

The statements that run for every item are built once, since building takes longer than running.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum, auto
from typing import Self

from sqlalchemy import bindparam, delete, exists, func, insert, select
from sqlalchemy.orm import Session, aliased

from review_queue import limits
from review_queue.db.columns import AnyRow, Id, now
from review_queue.db.engine import Lock, lock
from review_queue.db.models import Action, CurrentDecision, Decision, Item, Task
from review_queue.errors import QueueError
from review_queue.review import drafts, second_opinions
from review_queue.review.decision_log import Answer, DecisionLog, lock_item, lock_items
from review_queue.review.tickets import Ticket
from review_queue.verdicts import lanes, settling
from review_queue.verdicts.settling import Vote

_USER = bindparam("user", type_=Id)
RECENT = (
    select(Decision.id)
    .where(Decision.user_id == _USER, Decision.part_of.is_(None))
    .order_by(Decision.created_at.desc())
    .limit(50)
    .correlate(None)
)
"""A person's latest decisions, which is as far back as Undo looks."""
_PART = aliased(Decision)
OTHERS = (
    select(func.count())
    .where(_PART.part_of == Decision.id, _PART.undoes.is_(None))
    .scalar_subquery()
    .label("others")
)
"""On how many more items a decision was given in the same action."""
_LATEST = (
    select(Decision, Item.key, OTHERS)
    .join(Item, Item.id == Decision.item_id)
    .join(
        CurrentDecision,
        (CurrentDecision.item_id == Decision.item_id) & (CurrentDecision.user_id == _USER),
    )
    .where(Decision.id.in_(RECENT), CurrentDecision.decision_id == Decision.id)
    .order_by(Decision.id.desc())
    .limit(1)
)
_MAKE_CURRENT = insert(CurrentDecision)
_WITHDRAW = delete(CurrentDecision).where(
    CurrentDecision.item_id == bindparam("item"), CurrentDecision.user_id == _USER
)


class Outcome(Enum):
    COUNTED = auto()
    REPEATED = auto()
    """The same decision was already stored, and counts."""
    ALREADY_DECIDED = auto()
    """This person has made another decision on the item, which stays."""
    TOO_LATE = auto()
    """The item has been ruled on, reopened or edited. The decision is in the history only."""
    UNDONE = auto()
    """The same decision was stored and then withdrawn, and stays so."""
    PURGED = auto()


@dataclass(frozen=True)
class Saved:
    """This person's decision on an item, as the page shows it beside Undo."""

    id: int
    item_id: int
    kind: str
    labels: list[str] | None
    key: str
    others: int = 0

    @classmethod
    def of(cls, entry: AnyRow, key: str, others: int = 0) -> Self:
        return cls(entry.id, entry.item_id, entry.kind, entry.labels, key, others)


def decide(
    session: Session,
    item: Item,
    ticket: Ticket,
    action: Action,
    ticked: list[str],
    note: str = "",
    *,
    replaces: int | None = None,
    untouched: bool = False,
    sent_at: datetime | None = None,
    part_of: int | None = None,
) -> tuple[Outcome, Saved | None]:
    """Record a decision on a locked item, whether or not its lease has run out.

    Also returns this person's decision that counts afterwards. One that they have made before
    gives way only if `replaces` is its id. A caller that knows the item to be `untouched` by any
    decision, draft or copy saves three statements.
    """
    if item.purged_at:
        return Outcome.PURGED, None
    user_id = ticket.user_id
    log = DecisionLog(session, item, []) if untouched else DecisionLog.of(session, item)
    labels = sorted(set(ticked)) if action == "label" else None
    answer = Answer(action, labels, note, sent_at, part_of)
    current = log.current(user_id)
    late = ticket.round != item.round or log.is_closed or log.bars(user_id)
    decided = [current] if current and current.kind != "skip" and ticket.round == item.round else []

    if repeated := log.absorb(answer, log.sent_with(ticket) + decided):
        if repeated.is_current:
            if answer.rewords(repeated):
                _carry_over_draft(session, item, ticket, answer, ticked)
            return Outcome.REPEATED, Saved.of(repeated, item.key)
        return Outcome.TOO_LATE if late else Outcome.UNDONE, None
    if decided and decided[0].id != replaces:
        return Outcome.ALREADY_DECIDED, Saved.of(decided[0], item.key)
    if decided and not late:
        _undo_parts(session, decided[0])
        log.append_undo(decided[0])

    decision_id = log.append(ticket, answer)
    if action != "label" or not untouched:
        _carry_over_draft(session, item, ticket, answer, ticked)
    saved = None if late else Saved(decision_id, item.id, action, labels, item.key)
    if saved:
        _count(log, user_id, saved, part_of, alone=untouched)
    if item.held_by == user_id:
        settling.update_item(session, item, held_by=None, held_until=None)
    return Outcome.COUNTED if saved else Outcome.TOO_LATE, saved


def _count(
    log: DecisionLog, user_id: int, saved: Saved, part_of: int | None, *, alone: bool
) -> None:
    """Make a new decision this person's current one, and settle its item."""
    session, item, earlier = log.session, log.item, log.current(user_id)
    if earlier:
        session.connection().execute(_WITHDRAW, {"item": item.id, "user": user_id})
    identity = {"item_id": item.id, "user_id": user_id, "decision_id": saved.id}
    session.connection().execute(_MAKE_CURRENT, identity | {"skipped": saved.kind == "skip"})
    replacing = earlier is not None and earlier.kind != "skip"
    if saved.kind == "skip" and not replacing:
        return
    needed = decisions_needed(session, item)
    if item.state == "accepted":
        item.review_probability = 1.0  # it closed while they read it; no audit drew it
    elif item.state != "open" and not replacing:
        needed = min(needed, item.votes) or needed  # it may have settled when fewer were needed
    read = session.get_one(Decision, part_of).item_id if part_of else None
    if saved.kind == "label" and not read and second_opinions.is_drawn(session, item):
        lane = min(item.lane, lanes.SECOND_OPINION)
        settling.update_item(session, item, second_opinion=True, lane=lane)
    votes = [*log.votes(besides=user_id), Vote(saved.kind, saved.labels, read)]
    settling.settle(session, item, needed, votes=votes, alone=alone)


def _carry_over_draft(
    session: Session, item: Item, ticket: Ticket, answer: Answer, ticked: list[str]
) -> None:
    """A skipped item may come back, and an escalation stores no ticks for Undo to restore."""
    note = answer.note if answer.kind == "skip" else ""
    if answer.kind != "label" and (ticked or note) and ticket.round == item.round:
        drafts.keep(session, item, ticket.user_id, ticked, note)
    else:
        drafts.discard(session, item, ticket.user_id)


def decisions_needed(session: Session, item: Item) -> int:
    return session.get_one(Task, item.task_id).decisions_needed


def undo(session: Session, user_id: int, decision_id: int, lease: timedelta = limits.LEASE) -> Item:
    """Withdraw one's own decision, which becomes a draft, and take its item back if it is free."""
    log, entry = own_decision(session, user_id, decision_id)
    item = log.item
    if item.purged_at:
        raise QueueError("That item has been purged, so your decision cannot be undone.")
    if entry.round != item.round:
        raise QueueError("That item has been reopened or edited, so it cannot be undone.")
    if log.is_closed:
        raise QueueError("That item has been ruled on or imported since, so it cannot be undone.")
    if not entry.is_current:
        return item  # the form was sent twice
    _undo_parts(session, entry)
    _withdraw(log, entry)
    restore_draft(session, item, entry)
    taken = item.held_by not in (None, user_id) and item.held_until and item.held_until > now()
    if item.waits and not (taken and entry.kind == "skip"):
        item.held_by, item.held_until = user_id, now() + lease
    return item


def _withdraw(log: DecisionLog, entry: AnyRow) -> None:
    session, item = log.session, log.item
    session.connection().execute(_WITHDRAW, {"item": item.id, "user": entry.user_id})
    log.append_undo(entry)
    if entry.kind != "skip":
        votes = log.votes(besides=entry.user_id)
        settling.settle(session, item, decisions_needed(session, item), votes=votes)


def _undo_parts(session: Session, whole: AnyRow) -> None:
    """Withdraw what was decided in one action with `whole`, unless it has been overtaken."""
    for log, entry in parts_of(session, whole.id):
        if entry.is_current and not (log.item.purged_at or log.is_closed):
            _withdraw(log, entry)


def parts_of(session: Session, decision_id: int) -> Iterator[tuple[DecisionLog, AnyRow]]:
    """The other decisions of one action, each with the log of its item. All are locked first."""
    parts = select(Decision.item_id, Decision.id).filter_by(part_of=decision_id, undoes=None)
    ids = {part.item_id: part.id for part in session.execute(parts)}
    for item_id in lock_items(session, ids):
        log = DecisionLog.of(session, lock_item(session, item_id))
        yield log, next(entry for entry in log.entries if entry.id == ids[item_id])


def own_decision(session: Session, user_id: int, decision_id: int) -> tuple[DecisionLog, AnyRow]:
    """Lock a decision's item, and return its log and the decision's entry in it."""
    decision = session.get(Decision, decision_id)
    if decision is None or decision.user_id != user_id:
        raise QueueError("You can undo only your own decisions.")
    if session.scalar(select(exists().where(Decision.part_of == decision_id))):
        lock(session, Lock.BULK)
    log = DecisionLog.of(session, lock_item(session, decision.item_id))
    return log, next(entry for entry in log.entries if entry.id == decision_id)


def restore_draft(session: Session, item: Item, undone: AnyRow) -> None:
    """Give back what an undone decision held, but for what its author has changed since."""
    draft = drafts.find(session, item, undone.user_id)
    task = session.get_one(Task, item.task_id)
    labels = task.current_labels((draft and draft.labels) or undone.labels or [])
    drafts.keep(session, item, undone.user_id, labels, (draft and draft.note) or undone.note)


def has_decided(session: Session, item_id: int, user_id: int) -> bool:
    current = session.get(CurrentDecision, (item_id, user_id))
    return current is not None and not current.skipped


def next_to_undo(session: Session, user_id: int, *, before: int | None = None) -> Saved | None:
    """This person's latest decision that counts, or the latest with an id below `before`."""
    latest = _LATEST if before is None else _LATEST.where(Decision.id < before)
    found = session.execute(latest, {"user": user_id}).first()
    return Saved.of(*found) if found else None
