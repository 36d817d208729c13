"""The stored texts that `learn` wants scored again, since the model or the prompt has changed."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from review_queue.calibrators import history
from review_queue.db.models import Item, ItemText, Learning
from review_queue.live.claims import Claimed


def is_wanted(session: Session, task_id: int) -> bool:
    wanted = Learning.task_id == task_id, Learning.rescore.is_not(None)
    return session.scalar(select(Learning.task_id).where(*wanted)) is not None


def take(session: Session, task_id: int, limit: int) -> list[Claimed]:
    """A batch that a killed worker loses is asked for again after the next fit."""
    learning = history.locked(session, task_id)
    ids = learning.rescore or []
    learning.rescore = ids[limit:] or None
    rows = select(Item.id, Item.key, Item.urgency, ItemText.text, ItemText.fields).join(ItemText)
    return [
        Claimed(
            number=x.id,
            id=x.key,
            text=x.text,
            fields=x.fields,
            priority=0.0 - x.urgency,
            given_up=None,
        )
        for x in session.execute(rows.where(Item.id.in_(ids[:limit])))
    ]
