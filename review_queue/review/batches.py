"""One action on many items: a moderator's on a group of near-copies, and a lead's on a selection.

Each item gets a decision of its own, as `part_of` that on the item which stands for them all. So
each can be appealed or overruled alone, and Undo takes them back together.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from sqlalchemy import select
from sqlalchemy.orm import Session

from review_queue.db.models import Decision, Item, NearCopy, Task
from review_queue.errors import QueueError
from review_queue.review import adjudication, decisions, tickets
from review_queue.review.decision_log import Answer, DecisionLog, lock_item, lock_items
from review_queue.review.decisions import Outcome, Saved
from review_queue.review.tickets import Ticket
from review_queue.verdicts import copies

MOST_ITEMS = 500
"""One action on so many holds up other writers for about a second."""

Selection = Mapping[int, str]
"""Items' ids, each with what `tickets.state_of` gave when a page showed it."""


def read_selection(values: list[str]) -> Selection:
    """From a form's values of the kind that `mark` makes."""
    if len(values) > MOST_ITEMS:
        raise QueueError(f"Select at most {MOST_ITEMS} items at a time.")
    pairs = [value.partition(":")[::2] for value in values]
    if not all(number.isascii() and number.isdigit() and len(number) < 19 for number, _ in pairs):
        raise QueueError("This form was not made by this queue. Open the page again.")
    return {int(number): state for number, state in pairs}


def mark(item: Item) -> str:
    return f"{item.id}:{tickets.state_of(item)}"


def decide_group(session: Session, ticket: Ticket, saved: Saved, members: Selection) -> Saved:
    """Repeat a decision on those near-copies of its item that still are as the page showed them.

    They were locked before that decision was made.
    """
    group = select(NearCopy.group_id).filter_by(item_id=saved.item_id).scalar_subquery()
    grouped = (
        select(NearCopy.item_id).filter_by(group_id=group).where(NearCopy.item_id.in_(members))
    )
    chosen = {x: members[x] for x in session.scalars(grouped) if x != saved.item_id}
    labels, others = saved.labels or [], 0
    for item in (x for x in _unchanged(session, chosen, labels) if x.verdict is None):
        part = replace(ticket, item_id=item.id, round=item.round, nonce=f"{ticket.nonce}-{item.id}")
        outcome, _ = decisions.decide(session, item, part, "label", labels, part_of=saved.id)
        others += outcome is Outcome.COUNTED
    return replace(saved, others=others)


@dataclass(frozen=True)
class Ruled:
    count: int
    left_out: int
    """Items that had changed since the page showed them, or that do not offer the labels."""


def rule_on_many(
    session: Session, user_id: int, nonce: str, selection: Selection, labels: list[str], note: str
) -> Ruled | None:
    """Returns None if the form with this `nonce` has been carried out already."""
    lock_items(session, selection)
    if session.scalar(select(Decision.id).filter_by(nonce=nonce)):
        return None
    answer, ruled = Answer("ruling", sorted(set(labels)), note), set[int]()
    items = list(_unchanged(session, selection, labels))
    for item in (lock_item(session, each.id) for each in items):
        if item.follows not in ruled:  # or it has just taken the verdict, as an exact copy
            own = f"{nonce}-{item.id}" if ruled else nonce
            ticket = replace(tickets.issue(item, user_id, [], guess_visible=True), nonce=own)
            made = adjudication.apply_ruling(DecisionLog.of(session, item), ticket, answer)
            answer = replace(answer, part_of=answer.part_of or made)
            ruled.add(item.id)
    return Ruled(len(items), len(selection) - len(items))


def _unchanged(session: Session, selection: Selection, labels: list[str]) -> Iterator[Item]:
    """The locked items that still are as they were shown, and offer the labels."""
    chosen = select(Item).where(Item.id.in_(selection), Item.purged_at.is_(None)).order_by(Item.id)
    items = session.scalars(chosen.execution_options(populate_existing=True)).all()
    current = [item for item in items if tickets.state_of(item) == selection[item.id]]
    for task_id in {item.task_id for item in current}:
        of_task = [item for item in current if item.task_id == task_id]
        read = copies.readings(session, session.get_one(Task, task_id), [x.id for x in of_task])
        yield from (item for item in of_task if read[item.id].labels >= set(labels))
