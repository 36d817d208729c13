"""Drawing the verdicts that a second person gives again, blindly, to check the first."""

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from review_queue.contract.states import Pending
from review_queue.db.columns import digest
from review_queue.db.models import IS_WAITING, Item, Task
from review_queue.tasks import settings
from review_queue.verdicts import lanes

MOST_WAITING = 50
"""Or someone who comes back from a holiday would find nothing else to do."""


def is_drawn(session: Session, item: Item) -> bool:
    """For an item that is about to get its first decision. Undoing that does not draw again."""
    task = session.get_one(Task, item.task_id)
    if task.decisions_needed > 1 or item.votes or item.verdict or item.second_opinion:
        return False
    lot = int.from_bytes(digest(ascii(("opinion", task.name, item.key, item.round)))[:6]) / 2**48
    if lot >= task.second_opinions or item.reopened or settings.count_people(session) < 2:
        return False
    in_lane = (IS_WAITING, Item.task_id == task.id, Item.urgency == item.urgency)
    waiting = select(func.count()).where(*in_lane, Item.lane == lanes.SECOND_OPINION)
    return (
        session.scalar(waiting.where(Item.pending == Pending.OPINION.value)) or 0
    ) < MOST_WAITING
