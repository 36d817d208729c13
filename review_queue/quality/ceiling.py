"""Whether moderators' disagreement, and not the model, is what limits automation."""

import math

from sqlalchemy import select
from sqlalchemy.orm import Session

from review_queue.db.models import Item, Task
from review_queue.rates import Estimate
from review_queue.wording import exact_percent, percent

ITEMS = 400
"""The latest so many that two people decided."""


def disagreement_sentence(session: Session, task: Task, max_error: float | None) -> str | None:
    """A sentence for a lead if it is so, and else None.

    Two people who each slip with probability e differ with probability d = 2e(1 − e). An audit then
    counts a share e of the model's right answers as wrong. That is what limits automation if it
    takes over half of the error limit, and is at least half of all that looks wrong.
    """
    if not max_error or task.decisions_needed > 1:  # a slip then goes to a lead, and is mended
        return None
    compared = (
        select(Item.ballots, Item.label, Item.confidence)
        .where(Item.task_id == task.id, Item.ballots.is_not(None))
        .order_by(Item.changed_at.desc())
    )
    latest = session.connection().execute(compared.limit(ITEMS)).all()
    # People differ most on doubtful texts, which would not be accepted anyway.
    sure = sorted(latest, key=lambda item: item.confidence)[len(latest) // 2 :]
    differ = Estimate.unweighted(sum(x.ballots[0] != x.ballots[-1] for x in sure), len(sure))
    if not differ.enough or _slips(differ.interval[0]) <= max_error / 2:
        return None
    against_model = [item.label not in ballot for item in sure for ballot in item.ballots]
    if _slips(differ.share) < sum(against_model) / len(against_model) / 2:
        return None
    return (
        "Moderators' disagreement limits automation more than the model does: two people differed "
        f"on {differ.count:,} of the {differ.of:,} double-checked texts that the model was surest "
        f"of, so even a perfect model would look wrong on about {percent(_slips(differ.share))} "
        f"of them, beside a limit of {exact_percent(max_error)}."
    )


def _slips(disagreement: float) -> float:
    return (1 - math.sqrt(max(1 - 2 * disagreement, 0))) / 2
