"""An item's decisions, read once under its lock, and how to add to them.

The statements that run for every item are built once, since building takes longer than running.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Boolean, Insert, bindparam, exists, insert, select, update
from sqlalchemy.orm import Session

from review_queue.db.columns import AnyRow, Id, now
from review_queue.db.engine import Lock, is_postgresql, lock
from review_queue.db.models import BarredUser, CurrentDecision, Decision, EventKind, Item, SeenGuess
from review_queue.review.tickets import Ticket
from review_queue.verdicts import copies, history
from review_queue.verdicts.settling import ITEM_READ, Vote

_ITEM, _USER = bindparam("item", type_=Id), bindparam("user", type_=Id)
_FRESH_ITEM = select(Item).where(Item.id == _ITEM).execution_options(populate_existing=True)
_IS_CURRENT = exists().where(
    CurrentDecision.item_id == _ITEM, CurrentDecision.decision_id == Decision.id
)
_ENTRIES = (
    select(*Decision.__table__.columns, _IS_CURRENT.label("is_current"), ITEM_READ.label("read"))
    .where(Decision.item_id == _ITEM)
    .order_by(Decision.id)
)
_HAS_SEEN_GUESS = exists().where(SeenGuess.item_id == _ITEM, SeenGuess.user_id == _USER)
_APPEND = insert(Decision).values(
    item_id=_ITEM, user_id=_USER, guess_visible=bindparam("shown", type_=Boolean) | _HAS_SEEN_GUESS
)


@dataclass(frozen=True)
class Answer:
    """What a person sends about an item."""

    kind: str
    labels: list[str] | None = None
    note: str = ""
    sent_at: datetime | None = None
    """By the server's clock, if the page's script has said so."""
    part_of: int | None = None
    """The decision with which it is given, if the person read another item for it."""

    def rewords(self, entry: AnyRow) -> bool:
        """Whether this repeat of a stored decision has the newer note.

        A note may be typed while its decision is being saved, or changed after an answer was lost.
        """
        is_later = self.sent_at is not None and self.sent_at > entry.created_at
        return self.note != entry.note and (is_later or self.note.startswith(entry.note))


@dataclass(frozen=True)
class DecisionLog:
    session: Session
    item: Item
    entries: list[AnyRow]
    """Oldest first. Each has a decision's columns, `is_current`, and `read` as in a `Vote`."""

    @classmethod
    def of(cls, session: Session, item: Item) -> "DecisionLog":
        entries = session.connection().execute(_ENTRIES, {"item": item.id})
        return cls(session, item, list(entries))

    def current(self, user_id: int) -> AnyRow | None:
        """This person's label, skip or escalation that counts now."""
        return next((x for x in self.entries if x.is_current and x.user_id == user_id), None)

    def votes(self, *, besides: int | None = None) -> list[Vote]:
        """The current decisions, without those of the user `besides`."""
        return [vote_of(x) for x in self.entries if x.is_current and x.user_id != besides]

    @property
    def rulings(self) -> list[AnyRow]:
        """The rulings of this round that have not been undone. The last gives the verdict."""
        undone = {entry.undoes for entry in self.entries}
        return [
            entry
            for entry in self.entries
            if entry.kind == "ruling" and entry.round == self.item.round and entry.id not in undone
        ]

    @property
    def is_closed(self) -> bool:
        """Whether a ruling or an import has given the verdict, which no vote can then change."""
        return bool(self.rulings or self.item.verdict_origin)

    def bars(self, user_id: int | None = None) -> bool:
        """Whether this round is an appeal that this person, or else anyone, may not decide."""
        if not self.item.reopened:
            return False
        barred = select(BarredUser).filter_by(item_id=self.item.id, round=self.item.round)
        barred = barred if user_id is None else barred.filter_by(user_id=user_id)
        return self.session.scalar(barred.limit(1)) is not None

    def sent_with(self, ticket: Ticket) -> list[AnyRow]:
        """The decisions that this very form has already made."""
        return [x for x in self.entries if (x.nonce or "").split(".")[0] == ticket.nonce]

    def absorb(self, answer: Answer, earlier: list[AnyRow]) -> AnyRow | None:
        """The one of `earlier` that `answer` repeats, if any. It takes a newer note."""
        for entry in reversed(earlier):
            if (entry.kind, entry.labels) != (answer.kind, answer.labels):
                continue
            if answer.rewords(entry):
                reworded = update(Decision).where(Decision.id == entry.id).values(note=answer.note)
                self.session.connection().execute(reworded)
                return entry
            if entry.note.startswith(answer.note):
                return entry  # it has merely come late
        return None

    def append(self, ticket: Ticket, answer: Answer) -> int:
        """Store a decision, and return its id."""
        moment, made = now(), len(self.sent_with(ticket))
        seconds = moment.timestamp() - ticket.shown_at
        values = {
            "item": ticket.item_id,
            "user": ticket.user_id,
            "round": ticket.round,
            "kind": answer.kind,
            "labels": answer.labels,
            "note": answer.note,
            "seconds": None if answer.part_of else round(max(0.0, seconds), 3),
            "part_of": answer.part_of,
            "guidelines_id": ticket.guidelines_id,
            "shown": ticket.guess_visible,
            "nonce": f"{ticket.nonce}.{made}" if made else ticket.nonce,
            "created_at": moment,
        }
        return self._store(_APPEND, values)

    def append_undo(self, entry: AnyRow) -> None:
        values = {"item_id": entry.item_id, "user_id": entry.user_id, "round": entry.round}
        undo = {"kind": "undo", "undoes": entry.id, "part_of": entry.part_of}
        self._store(insert(Decision), values | undo)

    def _store(self, statement: Insert, values: dict[str, Any]) -> int:
        key: AnyRow = self.session.connection().execute(statement, values).inserted_primary_key
        event = history.event(self.item.id, EventKind.DECISION, source=key.id)
        history.append_soon(self.session, event)
        return int(key.id)


def vote_of(entry: AnyRow) -> Vote:
    return Vote(entry.kind, entry.labels, entry.read)


def lock_item(session: Session, item_id: int) -> Item:
    """The item as it is now, which nobody else can change until the transaction ends."""
    lock_row(session, item_id)
    return session.scalars(_FRESH_ITEM, {"item": item_id}).one()


def lock_items(session: Session, item_ids: Collection[int]) -> Sequence[int]:
    """Those that exist, in order. All must be locked before the feed hears of any of them."""
    if not item_ids:
        return []
    lock(session, Lock.BULK)
    chosen = select(Item.id).where(Item.id.in_(item_ids)).order_by(Item.id)
    return session.scalars(chosen.with_for_update(key_share=True)).all()


def lock_row(session: Session, item_id: int) -> None:
    """A statement of its own, as one that waits for a lock reads other tables as they were."""
    if is_postgresql(session):
        session.connection().execute(copies.LOCK_ON_POSTGRESQL, {"item": item_id})


def mark_guess_seen(session: Session, item_id: int, user_id: int) -> None:
    """Mark this person's later decisions on a locked item as made with the guess in mind."""
    if session.get(SeenGuess, (item_id, user_id)) is None:
        session.add(SeenGuess(item_id=item_id, user_id=user_id))
