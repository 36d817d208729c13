"""A lead's work: rule on an item, or reopen it."""

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from review_queue.db.models import IS_DISPUTED, CurrentDecision, Item, Prediction, Task
from review_queue.db.predictions import read_prediction
from review_queue.errors import QueueError
from review_queue.review import decisions, leases
from review_queue.review.decisions import Ticket
from review_queue.verdicts import settling

# It is ordered even for counting, or SQLite would walk a wider index that holds every item.
_DISPUTED = select(Item.id).where(IS_DISPUTED).order_by(Item.id)


def next_disputed(session: Session, after: int = 0) -> int | None:
    """The id of the next item that needs a ruling, going round to the first at the end."""
    disputed = _DISPUTED.limit(1)
    return session.scalar(disputed.where(Item.id > after)) or session.scalar(disputed)


def count_disputed(session: Session) -> int:
    """Count the items that need a ruling, stopping at `leases.COUNT_UP_TO`."""
    some = _DISPUTED.limit(leases.COUNT_UP_TO)
    return session.scalar(select(func.count()).select_from(some.subquery())) or 0


def rule(session: Session, ticket: Ticket, labels: list[str], note: str = "") -> None:
    """Give an item its verdict, in whatever state it is."""
    if item := _lock_if_unchanged(session, ticket):
        labels = sorted(set(labels))
        decisions.record(session, ticket, "ruling", labels, note)
        settling.settle(session, item, _needed(session, item), ruling=labels)


def reopen(session: Session, ticket: Ticket, note: str = "") -> None:
    """Start a new round. Earlier decisions stay in the history, and no longer count."""
    if item := _lock_if_unchanged(session, ticket):
        decisions.record(session, ticket, "reopen", None, note)
        session.execute(delete(CurrentDecision).where(CurrentDecision.item_id == item.id))
        item.round += 1
        _adopt_new_labels(session, item)
        settling.settle(session, item, _needed(session, item))


def _lock_if_unchanged(session: Session, ticket: Ticket) -> Item | None:
    """Lock the item, unless this form was sent before or another lead has been quicker."""
    item = decisions.lock_item(session, ticket.item_id)
    if decisions.already_sent(session, ticket):
        return None
    if item.purged_at:
        raise QueueError("This item has been purged.")
    ruling = decisions.current_ruling(session, item)
    if item.round != ticket.round or (ruling and ruling.created_at.timestamp() > ticket.shown_at):
        raise QueueError("A lead has acted on this item since you opened it. Check its history.")
    if item.state == "accepted":
        # A lead chose it, so it must not be weighted like an item from the audit sample.
        item.review_probability = 1.0
    return item


def _needed(session: Session, item: Item) -> int:
    return session.get_one(Task, item.task_id).decisions_needed


def _adopt_new_labels(session: Session, item: Item) -> None:
    """Offer the newest prediction's labels, if the label set has changed since the item's."""
    newest = session.scalar(
        select(func.max(Prediction.run_id)).where(Prediction.item_id == item.id)
    )
    fields = read_prediction(session, item.id, newest or item.run_id)
    if newest and fields["labels"] != read_prediction(session, item.id, item.run_id)["labels"]:
        item.run_id, item.label, item.confidence = newest, fields["label"], fields["confidence"]
