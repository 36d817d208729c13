"""Appeals: an author asks that someone else look at a verdict."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from review_queue.contract.routes import Reason
from review_queue.db.models import Appeal, BarredUser, Decision, EventKind, Item, Revision, Task
from review_queue.errors import QueueError, quoted
from review_queue.live import results
from review_queue.review import decision_log
from review_queue.verdicts import history, lanes, settling

LATEST = 1_000
"""The figures are about this many appeals, so that they follow the team as it is now."""


class NoSuchItem(QueueError):
    def __init__(self, task: str, key: str) -> None:
        super().__init__(f"The task {quoted(task)} has no item with the id {quoted(key)}.")


class NoVerdict(QueueError):
    """There is nothing that could be appealed or reported."""


def appeal(
    session: Session, task: str, key: str, reason: str, version: int | None = None
) -> dict[str, Any]:
    """Reopen an item for people who have not decided it, and return its result.

    An appeal changes nothing while another is open, if it has been made before with this reason,
    or if it is about an older version. So a request is safe to repeat however late.
    """
    result = results.results(session, [(task, key)]).get((task, key))
    if result is None:
        raise NoSuchItem(task, key)
    if _is_outdated(version, result["version"]):
        return result
    if result["state"] == "unscored":
        raise NoVerdict("This text has not been scored yet, so it has no verdict to appeal.")
    found = select(Item.id).join(Task).where(Task.name == task, Item.key == key)
    item = decision_log.lock_item(session, session.scalars(found).one())
    if item.purged_at:
        raise NoVerdict("This item has been purged, so nobody could read it again.")
    of_this_text = select(Appeal).filter_by(item_id=item.id, revision=item.revision)
    earlier = session.scalars(of_this_text).all()
    is_open = item.final is None and any(x.round == item.round for x in earlier)
    if is_open or any(x.reason == reason for x in earlier) or _is_outdated(version, item.version):
        return results.result_of(task, item)
    if item.final is None:
        raise NoVerdict("This item still waits for a person, so it has no verdict to appeal.")

    against: dict[str, Any] = {"labels": item.final, "decided_by": item.decided_by}
    made = Appeal(
        item_id=item.id, round=item.round + 1, revision=item.revision, reason=reason, **against
    )
    session.add(made)
    session.flush()
    history.append(session, [history.event(item.id, EventKind.APPEAL, source=made.id, **against)])
    if item.state == "accepted":
        item.review_probability = 1.0  # its author chose it, so it stands for no other text
    item.reason, item.lane = Reason.APPEAL.value, min(item.lane, lanes.APPEAL)
    settling.start_round(session, item, barred_users=_deciders(session, item, earlier))
    return results.result_of(task, item)


def _is_outdated(version: int | None, newest: int | None) -> bool:
    return version is not None and newest is not None and version < newest


def _deciders(session: Session, item: Item, earlier: Sequence[Appeal]) -> set[int]:
    """Who gave the item's verdict, or one that the `earlier` appeals were against."""
    bars = select(BarredUser.user_id).filter_by(item_id=item.id)
    barred = set(session.scalars(bars.where(BarredUser.round.in_([x.round for x in earlier]))))
    # Its verdict may be a copy's, or one that it has regained from before an edit.
    source = (session.get(Item, item.follows) if item.follows else None) or item
    first_round = 0 if source.copy_of == source.id else source.round
    decisions = session.scalars(select(Decision).where(Decision.item_id == source.id)).all()
    undone = {decision.undoes for decision in decisions}
    return barred | {
        decision.user_id
        for decision in decisions
        if decision.round >= first_round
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
