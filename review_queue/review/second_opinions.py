"""Drawing the verdicts that a second person gives again, blindly, to check the first."""

from sqlalchemy import bindparam, func, select
from sqlalchemy.orm import Session

from review_queue.contract.states import Pending
from review_queue.db.columns import digest
from review_queue.db.models import IS_WAITING, Item, Task
from review_queue.verdicts import lanes, settling

MOST_WAITING = 50
"""Or someone who comes back from a holiday would find nothing else to do."""

_WAITING = select(func.count()).where(
    *(IS_WAITING, Item.task_id == bindparam("task"), Item.urgency == bindparam("urgency")),
    *(Item.lane == lanes.SECOND_OPINION, Item.pending == Pending.OPINION.value),
)
_PEOPLE = select(func.count()).where(settling.CAN_LOG_IN)
_ROOM = select(_PEOPLE.scalar_subquery(), _WAITING.scalar_subquery())


def is_drawn(session: Session, item: Item) -> bool:
    """For an item that is about to get its first decision. Undoing that does not draw again."""
    task = session.get_one(Task, item.task_id)
    if task.decisions_needed > 1 or item.votes or item.verdict or item.second_opinion:
        return False
    lot = int.from_bytes(digest(ascii(("opinion", task.name, item.key, item.round)))[:6]) / 2**48
    if lot >= task.second_opinions or item.reopened:
        return False
    wanted = {"task": task.id, "urgency": item.urgency}
    people, waiting = session.connection().execute(_ROOM, wanted).one()
    return bool(people > 1 and waiting < MOST_WAITING)
