"""Giving stored items a new routing, without new lines."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from review_queue.contract.routes import Route
from review_queue.db import bulk, jobs
from review_queue.db.columns import now
from review_queue.db.engine import Database
from review_queue.db.models import Item, Task
from review_queue.db.pacing import Pace
from review_queue.intake.placement import Placement, ServingOrder
from review_queue.verdicts import feed


@dataclass(frozen=True, kw_only=True, slots=True)
class Routing:
    """An item's new route."""

    item_id: int
    route: Route
    asked: int | None = None
    """Its place, from 0, among the items whose verdicts `learn` wants."""
    run_id: int | None = None
    """The item's `newest_run_id` when it was read. If a newer line has come, the item is left."""


@dataclass(frozen=True, kw_only=True)
class Rerouted:
    opened: int
    """Items that were accepted, and now wait for a person."""
    closed: int
    """Items that waited for a person, and are now accepted."""
    changed: int
    """Items of which anything changed."""


def reroute(database: Database, task_id: int, routings: Iterable[Routing]) -> Rerouted:
    """Apply the routings in short transactions. Applying them again changes nothing."""
    ordered = sorted(routings, key=lambda routing: routing.item_id)
    order = ServingOrder()
    for routing in ordered:
        order.note(routing.route)
    jobs.finish(database)
    counts: Counter[str] = Counter()
    with Pace(database) as pace:
        for batch in bulk.batches(ordered, lambda _: 0):
            with pace.write() as session:
                bulk.begin(session)
                counts += _write(session, session.get_one(Task, task_id), batch, order)
    return Rerouted(opened=counts["queued"], closed=counts["closed"], changed=counts["changed"])


def _write(session: Session, task: Task, batch: list[Routing], order: ServingOrder) -> Counter[str]:
    routings = {routing.item_id: routing for routing in batch}
    items = select(Item.__table__).where(Item.id.in_(routings)).order_by(Item.id)
    placement, changes = Placement(session, now()), []
    for item in session.connection().execute(items.with_for_update(key_share=True)).all():
        routing = routings[item.id]
        if item.task_id != task.id or item.purged_at:
            continue
        if routing.run_id not in (None, item.newest_run_id):
            continue
        route, place = routing.route, routing.asked
        # Ordinary priorities lie from 0 to 1, so these come before them, in their own order.
        priority = order.priority(item.key, route) if place is None else -1 / (place + 1)
        columns = placement.columns(task, item, route, priority=priority, asked=place is not None)
        columns["rerouted"] = True
        stored = item._mapping
        if different := {name: x for name, x in columns.items() if stored[name] != x}:
            changes.append({"id": item.id} | different)
    bulk.update_items(session, changes)
    feed.publish_by_id(session, placement.to_publish)
    return placement.counts + Counter(changed=len(changes))
