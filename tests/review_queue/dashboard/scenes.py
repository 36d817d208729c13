"""A task whose right labels are known, and short ways to review it and to read pages."""

import random
from datetime import timedelta

from bs4 import BeautifulSoup
from sqlalchemy import select, update

from review_queue.calibrators import history
from review_queue.contract.limits import TaskLimits
from review_queue.contract.progress import Progress
from review_queue.db.columns import now
from review_queue.db.models import Item, StoredCalibrator
from review_queue.verdicts import settling
from tests.review_queue.support import line

FIRST, SECOND = "a" * 12, "b" * 12
LIMITS = {"max_error": 0.1, "max_miss": {"rude": 0.3}, "confidence": 0.95}


def words(page):
    """What a person reads on a page."""
    return " ".join(BeautifulSoup(page, "html.parser").find("main").get_text().split())


def table_rows(page, selector):
    """The cells of a table, by the text of each row's first."""
    rows = BeautifulSoup(page, "html.parser").select(f"{selector} tbody tr")
    cells = [[" ".join(x.get_text().split()) for x in row.select("th, td")] for row in rows]
    return {first: rest for first, *rest in cells}


def forums(count, errors, *, sample_rate=0.5, **fields):
    """Lines and their right labels. `errors` is each forum's share of wrong answers."""
    chance, lines, truth = random.Random(0), [], {}
    for n in range(count):
        forum = list(errors)[n % len(errors)]
        right = "rude" if chance.random() < 0.25 else "calm"
        other = "calm" if right == "rude" else "rude"
        accepted, audit = chance.random() < 0.8, chance.random() < sample_rate
        routing = {
            "label": other if chance.random() < errors[forum] else right,
            "route": "accept" if accepted and not audit else "review",
            "reason": "low confidence" if not accepted else "audit" if audit else None,
            "review_probability": sample_rate if accepted else 1,
            **{"would_accept": accepted, "audit": audit, "sample_rate": sample_rate},
        }
        lines.append(line(str(n), fields={"forum": forum}, held_out=True, **routing, **fields))
        truth[str(n)] = right
    return lines, truth


def review(queue, truth, *conditions, limit=None):
    """Give open items their right labels, in the order in which they are served."""
    waiting = select(Item).where(Item.state == "open", *conditions).limit(limit)
    with queue.database.write() as session:
        for item in session.scalars(waiting.order_by(Item.priority, Item.id)).all():
            settling.settle(session, item, 1, votes=[settling.Vote("label", [truth[item.key]])])


def learned(queue, digest, *, bounds=(0.08, 0.25), asked=0, **found):
    """Leave the queue as a run of `learn` would, with every item as it was."""
    limits = TaskLimits(**LIMITS).each()
    facts = {"at": now(), "since": now() - timedelta(days=2), "until": now(), "confidence": 0.95}
    facts |= {"stage": "steering", "texts": 60, "accepted": 20, "covered": 20 * bool(bounds[0])}
    facts["limits"] = [{"limit": x, "bound": y} for x, y in zip(limits, bounds, strict=True)]
    with queue.database.write() as session:
        learning = history.locked(session, 1)
        learning.limits, learning.calibrator, learning.requested_at = LIMITS, digest, None
        learning.limits_set, learning.restart_at = True, None
        learning.progress = Progress(**facts | found).model_dump(mode="json")
        made = {"task_id": 1, "labels": 120, "accepted_share": 0.8, "content": {}}
        session.add(StoredCalibrator(digest=digest, state="unproven", **made))
        session.execute(update(Item).values(counted=Item.verdict))
        for item in session.scalars(
            select(Item).where(Item.state == "accepted").limit(asked)
        ).all():
            item.state, item.asked, item.priority = "open", True, -1
