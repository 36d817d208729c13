"""What `learn` does to stored items. Each function takes one batch, under the bulk lock."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from review_queue.contract.routes import Reason, Route
from review_queue.db import bulk
from review_queue.db.columns import AnyRow, now
from review_queue.db.models import Item, Task
from review_queue.intake.admission import Admission, accepted_columns, ordinary_priority
from review_queue.intake.placement import held_columns, is_untouched
from review_queue.verdicts import feed

_ROUTED = (
    *(Item.id, Item.state, Item.votes, Item.round, Item.first_round, Item.revision, Item.counted),
    *(Item.newest_run_id, Item.reason, Item.confidence, Item.proposal, Item.priority, Item.asked),
)
_UNHELD = {"held_by": None, "held_until": None}


class Routing(NamedTuple):
    """A new answer and route for an open item."""

    item_id: int
    run_id: int
    """The item's `newest_run_id` when it was read. If a newer line has come, the item is left."""
    route: Route
    chances: dict[str, float] | None
    propose: bool


def reroute(session: Session, task: Task, routings: list[Routing], at_once: bool) -> list[int]:
    """Proposals are numbered in this order. Returns the items that became audits."""
    items = _locked(session, (routing.item_id for routing in routings))
    admission = Admission(session, moment := now())
    changes: list[dict[str, Any]] = []
    for item_id, run_id, route, chances, propose in routings:
        item = items.get(item_id)
        if item and item.state == "open" and is_untouched(item) and item.newest_run_id == run_id:
            columns = held_columns(task, route) | {"chances": chances, "rerouted": True}
            if propose:
                columns = admission.propose(
                    task.id, item_id, item.revision, columns, at_once=at_once
                )
                columns["asked"] = False
            if columns["state"] == "accepted":
                columns |= _UNHELD | {"changed_at": moment}
            changes.append({"id": item_id} | columns)
    bulk.update_items(session, changes)
    admission.write()
    feed.publish_by_id(session, [x["id"] for x in changes if x["state"] == "accepted"])
    return [x["id"] for x in changes if x["spot_check"]]


def accept(session: Session, task: Task, ids: list[int], promised: bool) -> None:
    """Those of these proposals that are still held."""
    held = [
        item.id
        for item in _locked(session, ids).values()
        if (item.state, item.reason) == ("open", Reason.NO_GUARANTEE) and item.proposal
        if is_untouched(item) and item.counted is None
    ]
    columns = accepted_columns(promised=promised) | _UNHELD | {"asked": False, "changed_at": now()}
    bulk.update_items(session, ({"id": item_id} | columns for item_id in held))
    feed.publish_by_id(session, held)


def take_back(session: Session, task: Task, ids: list[int]) -> None:
    """At a lead's request, hold accepted texts again."""
    items = [item for item in _locked(session, ids).values() if item.state == "accepted"]
    reason = Reason.NO_GUARANTEE.value
    columns = {"state": "open", "needs_person": True, "reason": reason, "promised": False}
    columns |= {"proposal": None, "chances": None, "review_probability": 1.0, "changed_at": now()}
    priorities = {x.id: ordinary_priority(reason, x.confidence, proposed=False) for x in items}
    bulk.update_items(session, (columns | {"id": x, "priority": y} for x, y in priorities.items()))
    feed.publish_by_id(session, list(priorities))


def ask(session: Session, task: Task, places: list[tuple[int, int | None]]) -> None:
    """Give each open item its place among those that are asked for, or None."""
    items, changes = _locked(session, (item_id for item_id, _ in places)), []
    for item_id, place in places:
        if (item := items.get(item_id)) and item.state == "open":
            ordinary = ordinary_priority(item.reason, item.confidence, proposed=bool(item.proposal))
            priority = ordinary if place is None else -1 / (place + 1)
            changes.append({"id": item_id, "asked": place is not None, "priority": priority})
    bulk.update_items(session, changes)


def keep_chances(session: Session, task: Task, chances: list[tuple[int, Any]]) -> None:
    bulk.update_items(session, ({"id": item_id, "chances": x} for item_id, x in chances))


def _locked(session: Session, ids: Iterable[int]) -> dict[int, AnyRow]:
    query = select(*_ROUTED).where(Item.id.in_(list(ids)), Item.purged_at.is_(None))
    rows = session.connection().execute(query.order_by(Item.id).with_for_update(key_share=True))
    return {row.id: row for row in rows}
