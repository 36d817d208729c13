"""Reports: a reader asks that a person look at a text, which keeps its label meanwhile."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from review_queue.contract.states import Pending
from review_queue.db.columns import AnyRow, digest
from review_queue.db.models import Arrival, EventKind, Item, Report, Task
from review_queue.live import results
from review_queue.live.appeals import NoSuchItem, NoVerdict
from review_queue.review.decision_log import lock_item
from review_queue.verdicts import history, lanes


def report(
    session: Session, task: str, key: str, reason: str, reporter: str | None = None
) -> dict[str, Any]:
    """Add a report, and return the item's result. A `reporter` counts once for each item."""
    task_id = select(Task.id).where(Task.name == task).scalar_subquery()
    # Locked before the item is looked for: a worker that is storing the text has then finished.
    arrival = session.scalar(select(Arrival).filter_by(task_id=task_id, key=key).with_for_update())
    item_id = session.scalar(select(Item.id).filter_by(task_id=task_id, key=key))
    if item_id is not None:
        item = lock_item(session, item_id)
        if item.purged_at:
            raise NoVerdict("This item has been purged, so nobody could read it.")
        if added := _add(session, reason, reporter, item_id=item_id):
            _count(session, item, [added])
    elif arrival is not None:
        _add(session, reason, reporter, arrival_id=arrival.id)
        arrival.reported = True
    else:
        raise NoSuchItem(task, key)
    return results.results(session, [(task, key)])[task, key]


def move_to_item(session: Session, arrival: AnyRow) -> None:
    """Count the reports that came before a text was scored, now that it is an item."""
    early = session.scalars(select(Report).filter_by(arrival_id=arrival.id).order_by(Report.id))
    stored = select(Item).filter_by(task_id=arrival.task_id, key=arrival.key)
    if item := session.scalar(stored.execution_options(populate_existing=True)):
        reports = early.all()
        for each in reports:
            each.item_id, each.arrival_id = item.id, None
        _count(session, item, reports)
        session.flush()


def _add(session: Session, reason: str, reporter: str | None, **about: int) -> Report | None:
    who = None if reporter is None else digest(reporter)
    if who and session.scalar(select(Report.id).filter_by(reporter_digest=who, **about).limit(1)):
        return None
    added = Report(reason=reason, reporter_digest=who, **about)
    session.add(added)
    session.flush()
    return added


def _count(session: Session, item: Item, reports: Sequence[Report]) -> None:
    """A text that people have decided stays so. Its reports put it among the doubted verdicts."""
    item.reports += len(reports)
    item.lane = min(item.lane, lanes.reported(item.reports))
    if item.state in ("open", "accepted") and item.pending is None:
        item.pending = Pending.DECISION.value
    events = [
        history.event(item.id, EventKind.REPORT, source=x.id) | {"created_at": x.created_at}
        for x in reports
    ]
    history.append(session, events)
