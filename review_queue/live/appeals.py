"""Appeals: an author asks that someone else look at a verdict."""

from collections import Counter
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from review_queue.db.models import Appeal, Decision, Item, Revision, Task
from review_queue.errors import QueueError, quoted
from review_queue.live import results
from review_queue.review import decision_log
from review_queue.verdicts import settling

REASON = "appeal"
LATEST = 1_000
"""The figures are about this many appeals, so that they follow the team as it is now."""


class NoSuchItem(QueueError):
    def __init__(self, task: str, key: str) -> None:
        super().__init__(f"The task {quoted(task)} has no item with the id {quoted(key)}.")


class NoVerdict(QueueError):
    """There is nothing that could be appealed."""


def appeal(session: Session, task: str, key: str, reason: str) -> dict[str, Any]:
    """Reopen an item for people who have not decided it, and return its result.

    While an appeal is open, another changes nothing, so a request is safe to repeat.
    """
    if results.unscored(session, [(task, key)]):
        raise NoVerdict("This text has not been scored yet, so it has no verdict to appeal.")
    item_id = session.scalar(select(Item.id).join(Task).where(Task.name == task, Item.key == key))
    if item_id is None:
        raise NoSuchItem(task, key)
    item = decision_log.lock_item(session, item_id)
    if item.purged_at:
        raise NoVerdict("This item has been purged, so nobody could read it again.")
    earlier = select(Appeal.round).where(
        Appeal.item_id == item.id, Appeal.revision == item.revision
    )
    rounds = session.scalars(earlier).all()
    if item.final is None:
        if item.round not in rounds:
            raise NoVerdict("This item still waits for a person, so it has no verdict to appeal.")
        return results.result_of(task, item)

    session.add(
        Appeal(
            item_id=item.id,
            round=item.round + 1,
            revision=item.revision,
            labels=item.final,
            decided_by=item.decided_by,
            reason=reason,
        )
    )
    if item.state == "accepted":
        item.review_probability = 1.0  # its author chose it, so it stands for no other text
    # By its confidence it would come last, while its author waits and it has no final labels.
    item.reason, item.priority = REASON, min(item.priority, 0.0)
    appealed = [item.round, *(opened - 1 for opened in rounds)]
    settling.start_round(session, item, barred_users=_deciders(session, item, appealed))
    return results.result_of(task, item)


def _deciders(session: Session, item: Item, rounds: list[int]) -> set[int]:
    """Who labelled the item or ruled on it in these rounds, and did not take that back."""
    decisions = session.scalars(select(Decision).where(Decision.item_id == item.id)).all()
    undone = {decision.undoes for decision in decisions}
    return {
        decision.user_id
        for decision in decisions
        if decision.round in rounds
        and decision.kind in ("label", "ruling")
        and decision.id not in undone
    }


def appeal_figures(session: Session, task_id: int | None) -> dict[str, Any]:
    """How the latest appeals ended, by who gave the verdict that was appealed."""
    of_edited_text = (Revision.item_id == Item.id) & (Revision.number == Appeal.revision)
    query = (
        select(Appeal.item_id, Appeal.revision, Appeal.labels, Appeal.decided_by, Item.state)
        .add_columns(Item.revision.label("newest"), Item.verdict, Revision.verdict.label("former"))
        .join(Item, Item.id == Appeal.item_id)
        .outerjoin(Revision, of_edited_text)
        .order_by(Appeal.id.desc())
        .limit(LATEST)
    )
    if task_id is not None:
        query = query.where(Item.task_id + 0 == task_id)  # keeps the planner on the appeals
    rows = session.execute(query).all()
    decided, overturned, waiting = Counter[str](), Counter[str](), 0
    appealed_next: dict[tuple[int, int], list[str]] = {}
    for row in rows:
        # An appeal ended in the labels that the next is against, or else in the text's verdict.
        text, current = (row.item_id, row.revision), row.revision == row.newest
        outcome = appealed_next.get(text) or (row.verdict if current else row.former)
        appealed_next[text] = row.labels
        if outcome:
            decided[row.decided_by] += 1
            overturned[row.decided_by] += not set(row.labels) <= set(outcome)
        else:
            waiting += current and row.state in ("open", "disputed")
    return {"count": len(rows), "open": waiting} | {
        who: {
            "decided": decided[who],
            "overturned": overturned[who],
            "share_overturned": overturned[who] / decided[who] if decided[who] else None,
        }
        for who in ("model", "person")
    }
