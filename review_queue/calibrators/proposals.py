"""The items and proposals that `learn` reads. No query here reads a task's settled past."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, delete, select, text, update
from sqlalchemy.orm import Session

from review_queue.contract.routes import answered_labels
from review_queue.db import bulk
from review_queue.db.columns import now
from review_queue.db.models import IS_OPEN, Item, Proposal, Revision, StoredGate
from review_queue.db.models.calibrators import UNDECIDED_AUDIT
from review_queue.db.models.item_tables import UNCOUNTED


class ItemView(NamedTuple):
    """The columns of these names."""

    id: int
    revision: int
    newest_run_id: int
    state: str
    label: str
    confidence: float
    scores: dict[str, float] | None
    method: str | None
    calibrator: str | None
    chances: dict[str, float] | None
    reason: str | None
    proposal: int | None
    spot_check: bool
    sample_rate: float | None
    audit: bool
    asked: bool
    votes: int
    round: int
    first_round: int
    verdict: list[str] | None
    counted: list[str] | None
    verdict_origin: str | None
    copy_of: int | None
    follows: int | None

    @property
    def answer(self) -> list[str]:
        return answered_labels(self.label, self.scores)

    @property
    def was_read(self) -> bool:
        """Whether a person came upon it among the task's texts. Copies, and examples that someone
        picked out to import, would else buy room for other texts to be missed."""
        chosen = self.verdict_origin is not None and not (self.asked or self.audit)
        return self.copy_of is None and not chosen and self.verdict_origin != "suggested"


class Proposed(NamedTuple):
    number: int
    labels: list[str]
    rate: float
    verdicts: list[list[str]] | None
    accepted_after: int | None
    created_at: datetime
    stands: bool
    """Whether its item still has that text."""


_VIEW = select(*(Item.__table__.c[name] for name in ItemView._fields))
_STANDS = (Item.id == Proposal.item_id) & (Item.proposal == Proposal.number)
_PROPOSED = select(
    *(Proposal.__table__.c[name] for name in Proposed._fields[:-1]),
    Item.id.is_not(None) & (Item.state != "dropped"),
).outerjoin(Item, _STANDS)


def _views(session: Session, query: Any) -> list[ItemView]:
    return list(map(ItemView._make, session.connection().execute(query)))


def _of(task_id: int) -> ColumnElement[bool]:
    return Item.task_id + 0 == task_id  # This keeps the planner on the ids.


def open_items(session: Session, task_id: int) -> list[ItemView]:
    return sorted(_views(session, _VIEW.where(Item.task_id == task_id, IS_OPEN)))


def latest_items(session: Session, task_id: int, count: int) -> list[ItemView]:
    latest = _VIEW.where(_of(task_id), Item.purged_at.is_(None)).order_by(Item.id.desc())
    return _views(session, latest.limit(count))


def uncounted(session: Session, task_id: int, after: int, count: int) -> list[ItemView]:
    news = _VIEW.where(Item.task_id == task_id, Item.id > after, text(UNCOUNTED))
    return _views(session, news.order_by(Item.id).limit(count))


def counted_after(session: Session, task_id: int, item_id: int) -> list[ItemView]:
    return _views(session, _VIEW.where(_of(task_id), Item.id > item_id, Item.counted.is_not(None)))


def latest_verdicts(session: Session, task_id: int, count: int) -> list[int]:
    """The ids of the newest items that can teach."""
    teach = Item.verdict.is_not(None), Item.purged_at.is_(None), Item.copy_of.is_(None)
    ids = select(Item.id).where(_of(task_id), *teach).order_by(Item.id.desc()).limit(count)
    return list(session.scalars(ids))


def _proposed(session: Session, task_id: int, query: Any) -> list[Proposed]:
    rows = session.connection().execute(query.where(Proposal.task_id == task_id))
    return list(map(Proposed._make, rows))


def after(session: Session, task_id: int, number: int) -> list[Proposed]:
    later = _PROPOSED.where(Proposal.number > number).order_by(Proposal.number)
    return _proposed(session, task_id, later)


def numbered(session: Session, task_id: int, numbers: Iterable[int]) -> dict[int, Proposed]:
    chosen = _PROPOSED.where(Proposal.number.in_(list(numbers)))
    return {row.number: row for row in _proposed(session, task_id, chosen)}


def latest_audits(session: Session, task_id: int, first: int, count: int) -> list[Proposed]:
    """Those that have a verdict, from the number `first` on."""
    decided = Proposal.number >= first, Proposal.rate > 0, Proposal.verdicts.is_not(None)
    latest = _PROPOSED.where(*decided).order_by(Proposal.number.desc()).limit(count)
    return _proposed(session, task_id, latest)


def decided_before_edits(session: Session, task_id: int) -> dict[int, list[str]]:
    """By number, the verdicts of audits whose text was replaced before `learn` had read them."""
    its_text = (Revision.item_id == Proposal.item_id) & (Revision.number == Proposal.revision)
    query = select(Proposal.number, Revision.verdict).join(Revision, its_text)
    query = query.where(Proposal.task_id == task_id, text(UNDECIDED_AUDIT))
    return {x.number: x.verdict for x in session.execute(query) if x.verdict}


def record(
    session: Session,
    task_id: int,
    items: Sequence[ItemView],
    verdicts: Mapping[int, Sequence[Sequence[str]]],
) -> None:
    """Note that these items' verdicts are counted, and what the proposals' are now."""
    revisions = select(Item.id, Item.revision).where(Item.id.in_([item.id for item in items]))
    locked = revisions.order_by(Item.id).with_for_update(key_share=True)
    same = {tuple(row) for row in session.execute(locked)}
    counted = ({"id": x.id, "counted": x.verdict} for x in items if (x.id, x.revision) in same)
    bulk.update_items(session, counted)
    stored, keys = numbered(session, task_id, verdicts), {"task_id": task_id}
    if changes := [keys | {"number": x, "verdicts": verdicts[x]} for x in stored]:
        session.execute(update(Proposal), changes)
    gone = [
        keys
        | {"number": x.proposal, "item_id": x.id, "revision": x.revision, "rate": 0.0}
        | {"labels": x.answer, "verdicts": verdicts[x.proposal], "created_at": now()}
        for x in items
        if x.proposal and x.proposal in verdicts and x.proposal not in stored
    ]
    bulk.add(session, Proposal.__tablename__, gone)


def forget_unseen(session: Session, task_id: int, after: int, last: int) -> None:
    """The totals of a proof now stand for these."""
    among = Proposal.task_id == task_id, Proposal.number > after, Proposal.number <= last
    session.execute(delete(Proposal).where(*among, Proposal.rate == 0, Proposal.verdicts.is_(None)))


def latest_number(session: Session, task_id: int) -> int:
    return session.scalar(select(StoredGate.proposed).where(StoredGate.task_id == task_id)) or 0
