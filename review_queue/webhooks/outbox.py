"""Which messages a webhook sends next, and when a failed one is tried again.

A webhook follows the feed by a cursor, so a decision writes nothing for it and never waits for it.
Entries that it has read stay in `deliveries` until they are acknowledged. A message waits only for
earlier ones about the same item, so one that the receiver refuses holds up no other item.
"""

import random
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from sqlalchemy import delete, exists, func, insert, select
from sqlalchemy.orm import Session, aliased

from review_queue.db.columns import now
from review_queue.db.models import Delivery, Item, Verdict, Webhook
from review_queue.verdicts import feed

FIRST_WAIT = 1.0
LONGEST_WAIT = 300.0
"""Seconds between the attempts at one message. They never end, so nothing is lost."""
LONGEST_PAUSE = 60.0
"""Seconds between the attempts to reach a receiver that seems to be down."""
LONGEST_RETRY_AFTER = 3_600.0
_AT_ONCE = 200
_EARLIER = aliased(Delivery)
_IS_BEHIND = exists().where(
    _EARLIER.webhook_id == Delivery.webhook_id,
    _EARLIER.item_id == Delivery.item_id,
    _EARLIER.verdict_id < Delivery.verdict_id,
)


@dataclass(frozen=True)
class Failure:
    cause: str
    answered: bool = False
    """Whether the receiver gave an HTTP status."""
    retry_after: float = 0.0
    gone: bool = False
    """Whether it answered 410, by which Standard Webhooks asks for no more messages."""


def uncollected(webhook: Webhook) -> Any:
    """A query for the feed's entries for this webhook that lie beyond its cursor."""
    entries = select(Verdict.id, Verdict.item_id).where(Verdict.id > webhook.cursor)
    if webhook.task_id is None:
        return entries
    # "+ 0" hides the task from the planner, which would walk all its items.
    return entries.join(Item, Item.id == Verdict.item_id).where(Item.task_id + 0 == webhook.task_id)


def is_paused(webhook: Webhook) -> bool:
    return bool(webhook.stopped_at or (webhook.paused_until and webhook.paused_until > now()))


def collect(session: Session, webhook: Webhook) -> None:
    """Move a locked webhook's cursor on, and keep what it passes as deliveries.

    It stays while a delivery awaits its first attempt, so that the table stays small.
    """
    untried = select(Delivery.verdict_id).where(
        Delivery.webhook_id == webhook.id, Delivery.attempts == 0, ~_IS_BEHIND
    )
    if webhook.stopped_at or session.scalar(untried.limit(1)):
        return
    newest = feed.newest_cursor(session)
    entries = uncollected(webhook).where(Verdict.id <= newest).order_by(Verdict.id)
    rows = session.execute(entries.limit(_AT_ONCE)).all()
    webhook.cursor = rows[-1].id if len(rows) == _AT_ONCE else newest
    if rows:
        fresh = {"webhook_id": webhook.id, "attempts": 0, "due_at": now()}
        session.connection().execute(
            insert(Delivery), [fresh | {"verdict_id": x.id, "item_id": x.item_id} for x in rows]
        )


def due(session: Session, webhook: Webhook) -> list[dict[str, Any]]:
    """The feed's entries that may be sent now. No two are about the same item."""
    cursors = session.scalars(
        select(Delivery.verdict_id)
        .where(Delivery.webhook_id == webhook.id, Delivery.due_at <= now(), ~_IS_BEHIND)
        # What has failed goes to the back, so that it cannot keep the rest from being tried.
        .order_by(Delivery.due_at, Delivery.verdict_id)
        .limit(_AT_ONCE)
    ).all()
    entries = {entry["cursor"]: entry for entry in feed.at(session, cursors)} if cursors else {}
    return [entries[cursor] for cursor in cursors]


def record(session: Session, webhook: Webhook, outcomes: Mapping[int, Failure | None]) -> None:
    """Note on a locked webhook how each attempt ended, given by its entry's cursor."""
    own = Delivery.webhook_id == webhook.id
    failures = {cursor: failure for cursor, failure in outcomes.items() if failure}
    if sent := outcomes.keys() - failures.keys():
        session.execute(delete(Delivery).where(own, Delivery.verdict_id.in_(sent)))
        webhook.failures, webhook.paused_until = 0, None
    if not failures:
        return
    if any(failure.gone for failure in failures.values()):
        _stop(session, webhook)
        return
    seems_down = False
    for delivery in session.scalars(select(Delivery).where(own, Delivery.verdict_id.in_(failures))):
        failure = failures[delivery.verdict_id]
        # A message that is refused once more says nothing new about the receiver.
        seems_down |= not sent and not (failure.answered and delivery.attempts)
        delivery.attempts += 1
        delivery.error = failure.cause
        delivery.due_at = now() + timedelta(seconds=_back_off(delivery.attempts, LONGEST_WAIT))
    pause = min(max(failure.retry_after for failure in failures.values()), LONGEST_RETRY_AFTER)
    if seems_down:
        webhook.failures += 1
        pause = max(pause, _back_off(webhook.failures, LONGEST_PAUSE))
    webhook.paused_until = now() + timedelta(seconds=pause)


def _stop(session: Session, webhook: Webhook) -> None:
    """Its cursor goes back to before the first unsent message, from where it can be resumed."""
    own = Delivery.webhook_id == webhook.id
    if first := session.scalar(select(func.min(Delivery.verdict_id)).where(own)):
        webhook.cursor = first - 1
    session.execute(delete(Delivery).where(own))
    webhook.stopped_at, webhook.failures, webhook.paused_until = now(), 0, None


def _back_off(failures: int, longest: float) -> float:
    """Twice as long each time. The jitter keeps retries from arriving all together."""
    return min(FIRST_WAIT * 2 ** min(failures - 1, 30), longest) * random.uniform(0.75, 1)
