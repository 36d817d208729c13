"""Ticks and notes that are not saved yet. A draft belongs to one item and one person."""

from datetime import datetime

from sqlalchemy import bindparam, delete
from sqlalchemy.orm import Session

from review_queue.db.columns import now
from review_queue.db.models import Draft, Item
from review_queue.review.decision_log import DecisionLog
from review_queue.review.tickets import Ticket

_DISCARD = delete(Draft).where(
    Draft.user_id == bindparam("user"), Draft.item_id == bindparam("item")
)


def find(session: Session, item: Item, user_id: int) -> Draft | None:
    draft = session.get(Draft, (user_id, item.id))
    return draft if draft and draft.round == item.round else None


def keep(
    session: Session,
    item: Item,
    user_id: int,
    labels: list[str],
    note: str,
    edited_at: datetime | None = None,
) -> None:
    """Store a draft for a locked item, in place of any other that this person has for it."""
    if not item.purged_at:
        identity = {"user_id": user_id, "item_id": item.id, "round": item.round}
        session.merge(Draft(**identity, labels=labels, note=note, edited_at=edited_at or now()))
        session.flush()  # a page in this transaction reads it past the session


def keep_if_newest(
    session: Session, item: Item, ticket: Ticket, labels: list[str], note: str, edited_at: datetime
) -> None:
    """Store a draft that was sent in the background, unless something later has overtaken it."""
    log, stored = DecisionLog.of(session, item), find(session, item, ticket.user_id)
    later = [entry.created_at for entry in log.entries if entry.user_id == ticket.user_id]
    later += [stored.edited_at] if stored else []
    if ticket.round == item.round and all(moment < edited_at for moment in later):
        keep(session, item, ticket.user_id, labels, note, edited_at)


def discard(session: Session, item: Item, user_id: int) -> None:
    session.connection().execute(_DISCARD, {"user": user_id, "item": item.id})


def discard_all(session: Session, user_id: int) -> None:
    session.execute(delete(Draft).where(Draft.user_id == user_id))
