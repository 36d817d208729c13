"""What a run of `learn` reads of a whole task, what it stores, and when the next one is due."""

from collections import Counter
from datetime import timedelta
from typing import Any

from sqlalchemy import func, select, text
from sqlalchemy.orm import Session

from review_queue.calibrators import history
from review_queue.contract.progress import Progress
from review_queue.db.columns import now
from review_queue.db.models import Item, Learning, RetiredCount, Run, StoredCalibrator, StoredGate
from review_queue.db.models.item_tables import UNCOUNTED
from review_queue.db.predictions import read_prediction

_NEW_TEXTS = 50
_NEW_VERDICTS = 200
_NEARLY_ALL = 0.9
"""Of the items asked for. A few that nobody can decide must not stop the loop."""
_PATIENCE = timedelta(minutes=1)
"""After this, a single verdict or text is news enough."""
_KILLED_AFTER = timedelta(minutes=3)
_TRAFFIC = timedelta(days=7)
_FILES_IN_A_STREAM = 3


def count_lines(session: Session, task_id: int) -> int:
    return int(session.scalar(select(func.sum(Run.total)).where(Run.task_id == task_id)) or 0)


def count_states(session: Session, task_id: int) -> Counter[str]:
    """From an index alone, with the items that retention has deleted."""
    stored = select(Item.state, func.count()).where(Item.task_id == task_id).group_by(Item.state)
    gone = select(RetiredCount.state, RetiredCount.items).where(RetiredCount.task_id == task_id)
    counts: Counter[str] = Counter()
    for state, count in (*session.execute(stored), *session.execute(gone)):
        counts[state] += count
    return counts


def texts_a_day(session: Session, task_id: int) -> float:
    """Over the last week. It is 0 for a task that has had a file or two, and no stream."""
    since = now() - _TRAFFIC
    posted = select(func.sum(Run.total), func.min(Run.created_at))
    posted = posted.where(Run.task_id == task_id, Run.live, Run.created_at > since)
    texts, first = session.execute(posted).one()
    if not texts:
        # The lines of one file are stored with one time.
        stored = Item.task_id == task_id, Item.purged_at.is_(None), text("NOT retired")
        times = [since]
        while len(times) <= _FILES_IN_A_STREAM:
            later = select(func.min(Item.created_at)).where(*stored, Item.created_at > times[-1])
            if (moment := session.scalar(later)) is None:
                return 0
            times.append(moment)
        first = times[1]
        texts = session.scalar(select(func.count()).where(*stored, Item.created_at > first)) or 0
    return float(texts) / max((now() - first) / timedelta(days=1), 1)


def last_scored(session: Session, task_id: int) -> list[int]:
    """The id of an item from the task's latest run, or else of its newest. None is purged."""
    run = session.scalar(select(func.max(Run.id)).where(Run.task_id == task_id))
    newest = select(Item.id).where(Item.task_id + 0 == task_id, Item.purged_at.is_(None))
    newest = newest.order_by(Item.id.desc()).limit(1)
    found = run and (
        session.scalar(newest.where(Item.newest_run_id == run)) or session.scalar(newest)
    )
    return [found] if found else []


def newest_line(session: Session, task_id: int) -> dict[str, Any]:
    for item_id in last_scored(session, task_id):
        return read_prediction(session, item_id, session.get_one(Item, item_id).newest_run_id)
    return {}


def count_new_verdicts(session: Session, task_id: int, most: int = _NEW_VERDICTS) -> int:
    news = select(Item.id).where(Item.task_id == task_id, text(UNCOUNTED)).limit(most)
    return session.scalar(select(func.count()).select_from(news.subquery())) or 0


def is_due(session: Session, task_id: int) -> bool:
    """Whether a run of `learn` would have something to do."""
    learning = session.get(Learning, task_id)
    if learning and learning.requested_at:
        return learning.requested_at <= now()
    lines = count_lines(session, task_id)
    if learning is None or learning.seen is None or learning.learned_at is None:
        filed = select(Run.id).where(Run.task_id == task_id, ~Run.live).limit(1)
        return lines >= _NEW_TEXTS or session.scalar(filed) is not None
    texts, verdicts = lines - learning.seen["lines"], count_new_verdicts(session, task_id)
    if now() - learning.learned_at > _PATIENCE:
        return texts + verdicts > 0
    return texts >= learning.seen["texts"] or verdicts >= learning.seen["verdicts"]


def begin_change(session: Session, task_id: int, version: int) -> Learning | None:
    """The task's row, or None if someone else has changed it since it had this version."""
    learning = history.locked(session, task_id)
    if learning.version != version:
        return None
    learning.version, learning.requested_at = version + 1, now() + _KILLED_AFTER
    return learning


def put_in_force(
    session: Session, task_id: int, digest: str, content: Any, labels: int, stale: list[int]
) -> None:
    stored = history.find(session, task_id, digest)
    if stored is None:
        stored = StoredCalibrator(task_id=task_id, digest=digest, accepted_share=0)
        session.add(stored)
    stored.content, stored.labels, stored.state = content, labels, "unproven"
    learning = session.get_one(Learning, task_id)
    learning.calibrator, learning.pinned, learning.rescore = digest, False, stale


def finish(
    session: Session, task_id: int, version: int, progress: Progress, lines: int, stale: list[int]
) -> bool:
    """Record that the items follow this version. False if there is a newer one by now."""
    learning = history.locked(session, task_id)
    if learning.version != version:
        return False
    gate = session.get_one(StoredGate, task_id)
    backlog = progress.texts - progress.accepted - progress.verdicts
    texts = max(_NEW_TEXTS, (gate.accept_until - gate.accepted) // 2, backlog // 10)
    verdicts = min(
        max(_NEARLY_ALL * progress.asked, _NEW_TEXTS * (not progress.asked)), _NEW_VERDICTS
    )
    learning.seen = {"lines": lines, "texts": texts, "verdicts": verdicts}
    learning.progress, learning.failure = progress.model_dump(mode="json"), None
    learning.requested_at, learning.learned_at = None, now()
    learning.rescore = list(dict.fromkeys([*(learning.rescore or ()), *stale])) or None
    if stored := history.find(session, task_id, learning.calibrator):
        stored.accepted_share = progress.accepted_share
    return True


def note_failure(session: Session, task_id: int, message: str) -> None:
    if learning := session.get(Learning, task_id):
        learning.failure = message
