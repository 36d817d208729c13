"""Verdicts that a platform's own moderators gave. They teach a task, and prove nothing."""

import secrets
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from review_queue.contract.spelling import tidy
from review_queue.db.columns import digest
from review_queue.db.models import EventKind, ImportedLabel, Item, Task
from review_queue.live import receiving
from review_queue.review.decision_log import lock_item
from review_queue.verdicts import copies, history, settling

ORIGIN = "suggested"
_LATEST_COPIES = 100
"""The platform does not say which item it means, so it is sought among this many with the text."""


def suggest(
    session: Session, task: Task, text: str, labels: list[str], fields: dict[str, Any] | None
) -> None:
    """Settle an item that has this text, or else post the text with its verdict.

    Nothing is stored where people here have judged the text or are about to. An accepted item
    keeps the labels that the platform was told, and the verdict goes to a new item.
    """
    from review_queue.live.bodies import PostedText

    text = tidy(text)
    if copies.verdict_of(session, task, text):
        return
    same = select(Item).where(Item.copy_digest == digest(text), Item.task_id + 0 == task.id)
    items = session.scalars(same.order_by(Item.id.desc()).limit(_LATEST_COPIES)).all()
    if any(map(_is_for_people, items)):
        return
    if item := next(filter(_may_take_one, items), None):
        _settle(session, item.id, labels)
        return
    key = f"suggested-{secrets.token_hex(12)}"
    receiving.receive(session, {1: PostedText(task=task.name, id=key, text=text, fields=fields)})
    session.add(
        ImportedLabel(task_id=task.id, key=key, labels=labels, origin=ORIGIN, uniform=False)
    )


def _is_for_people(item: Item) -> bool:
    """Whether it waits as an audit, or someone here has begun on it."""
    begun = item.votes or item.reopened or item.pending or item.state == "disputed"
    return bool(begun or (item.state == "open" and (item.asked or item.audit or item.spot_check)))


def _may_take_one(item: Item) -> bool:
    return item.state == "open" or item.verdict_origin == ORIGIN


def _settle(session: Session, item_id: int, labels: list[str]) -> None:
    item = lock_item(session, item_id)
    if _may_take_one(item) and not _is_for_people(item) and item.verdict != labels:
        facts: dict[str, Any] = {"labels": labels, "origin": ORIGIN, "replaced": item.verdict}
        history.append(session, [history.event(item.id, EventKind.IMPORT, **facts)])
        settling.restore_import(session, item, labels, ORIGIN)
