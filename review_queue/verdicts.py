"""How decisions add up to a verdict, and the feed of verdicts that platforms read."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import bindparam, insert, select
from sqlalchemy.orm import Session

from review_queue.bulk import BATCH_ROWS
from review_queue.columns import now, stamp
from review_queue.database import Lock, lock
from review_queue.models import Decision, Item, Standing, Task, Verdict

_STANDING = (
    select(Decision.kind, Decision.labels)
    .join(Standing, Standing.decision_id == Decision.id)
    .where(Standing.item_id == bindparam("item"))
)


def settle(session: Session, item: Item, needed: int, *, ruling: list[str] | None = None) -> None:
    """Work out the state of a locked item from the decisions that stand, or take a ruling."""
    standing = session.execute(_STANDING, {"item": item.id}).all()
    ballots = sorted(labels for kind, labels in standing if kind == "label" and labels)
    item.votes = len(ballots)
    item.ballots = ballots if len(ballots) > 1 else None

    if ruling:
        move(session, item, "decided", ruling)
    elif any(kind == "escalate" for kind, _ in standing):
        move(session, item, "disputed")
    elif len(ballots) < needed:
        wanted = item.needs_person or item.round or ballots
        move(session, item, "open" if wanted else "accepted")
    elif ballots[0] == ballots[-1]:
        move(session, item, "decided", ballots[0])
    else:
        move(session, item, "disputed")


def move(session: Session, item: Item, state: str, verdict: list[str] | None = None) -> None:
    """Put a locked item in a state, and tell the feed if its final labels change."""
    if (item.state, item.verdict) == (state, verdict):
        return
    had_labels = item.final is not None
    item.state, item.verdict, item.changed_at = state, verdict, now()
    item.overruled = item.label not in verdict if verdict and item.label else None
    item.held_by = item.held_until = None
    if had_labels or item.final is not None or state == "dropped":
        _announce(session, [item])


def announce_all(session: Session, item_ids: Sequence[int]) -> None:
    """Tell the feed about items that were changed in bulk."""
    for start in range(0, len(item_ids), BATCH_ROWS):
        chosen = Item.id.in_(list(item_ids[start : start + BATCH_ROWS]))
        _announce(session, session.scalars(select(Item).where(chosen).order_by(Item.id)).all())


def _announce(session: Session, items: Sequence[Item]) -> None:
    session.flush()
    # Without the lock a later id could commit first, and a reader's cursor would pass the earlier.
    lock(session, Lock.VERDICTS)
    session.connection().execute(
        insert(Verdict),
        [
            {"item_id": x.id, "state": x.state, "labels": x.final, "decided_by": x.decided_by}
            for x in items
        ],
    )


def since(session: Session, cursor: int, limit: int) -> list[dict[str, Any]]:
    """The feed's entries after `cursor`, oldest first."""
    rows = session.execute(
        select(Verdict, Item.key, Task.name)
        .join(Item, Item.id == Verdict.item_id)
        .join(Task, Task.id == Item.task_id)
        .where(Verdict.id > cursor)
        .order_by(Verdict.id)
        .limit(limit)
    )
    return [
        {
            "cursor": verdict.id,
            "task": task,
            "id": key,
            "state": verdict.state,
            "final": verdict.labels,
            "decided_by": verdict.decided_by,
            "at": stamp(verdict.created_at),
        }
        for verdict, key, task in rows
    ]
