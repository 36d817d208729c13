"""What a lead can do with a task's limits and calibrators. The next `learn` acts on it."""

from collections.abc import Mapping, Sequence

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from review_queue.db.columns import now
from review_queue.db.models import Learning, StoredCalibrator, Task
from review_queue.errors import QueueError, quoted

DEFAULT_CONFIDENCE = 0.95


def locked(session: Session, task_id: int) -> Learning:
    """The task's row, made if there is none, for a change in this transaction."""
    # The task's own row is the lock, since there may be no other yet.
    session.execute(select(Task.id).where(Task.id == task_id).with_for_update(key_share=True))
    learning = session.get(Learning, task_id, populate_existing=True)
    if learning is None:
        session.add(learning := Learning(task_id=task_id))
        session.flush()
    return learning


def calibrators_of(session: Session, task_id: int) -> Sequence[StoredCalibrator]:
    """Newest first."""
    query = select(StoredCalibrator).where(StoredCalibrator.task_id == task_id)
    return session.scalars(query.order_by(StoredCalibrator.id.desc())).all()


def find(session: Session, task_id: int, digest: str | None) -> StoredCalibrator | None:
    query = select(StoredCalibrator).where(StoredCalibrator.task_id == task_id)
    return session.scalar(query.where(StoredCalibrator.digest == digest))


def request_learning(session: Session, task_id: int) -> None:
    """Ask a worker to run `learn`."""
    locked(session, task_id).requested_at = now()


def set_limits(
    session: Session, task_id: int, *, max_error: float | None, max_miss: Mapping[str, float]
) -> None:
    """Replace the task's limits. The caller knows the task's labels, and checks their names."""
    for share in (*max_miss.values(), *([] if max_error is None else [max_error])):
        if not 0 < share < 1:
            raise QueueError(
                f"A limit must lie between 0% and 100%, and {100 * share:g}% does not."
            )
    learning = locked(session, task_id)
    confidence = (learning.limits or {}).get("confidence", DEFAULT_CONFIDENCE)
    limits = {"max_error": max_error, "max_miss": dict(max_miss), "confidence": confidence}
    if limits != learning.limits:
        learning.limits = limits
        _changed(learning)


def go_back(session: Session, task_id: int, digest: str) -> StoredCalibrator:
    """Put an earlier calibrator in force, and keep it there until `follow_newest`."""
    learning = locked(session, task_id)
    calibrator = find(session, task_id, digest)
    if calibrator is None:
        raise QueueError(
            f"This task has no calibrator {quoted(digest)}. `secondlook calibrators list` names "
            "those that it has."
        )
    if calibrator.state == "ended":
        raise QueueError(
            f"The calibrator {digest} was made for a model, prompt or labels that the task no "
            "longer has. Choose a later one."
        )
    learning.calibrator, learning.pinned = digest, True
    _changed(learning)
    return calibrator


def follow_newest(session: Session, task_id: int) -> None:
    """Let `learn` choose the calibrator again."""
    learning = locked(session, task_id)
    if learning.pinned:
        learning.pinned = False
        _changed(learning)


def end_calibrators(session: Session, task_id: int) -> None:
    """Take all of a task's calibrators out of use, since they do not fit it any more."""
    session.execute(
        update(StoredCalibrator).where(StoredCalibrator.task_id == task_id).values(state="ended")
    )
    learning = locked(session, task_id)
    learning.calibrator, learning.pinned = None, False


def rename_label(session: Session, task_id: int, old: str, new: str) -> None:
    """Follow a label that was renamed or merged. A merged label keeps the stricter limit."""
    if session.get(Learning, task_id) is None:
        return
    end_calibrators(session, task_id)
    learning = locked(session, task_id)
    if old in (misses := dict((learning.limits or {}).get("max_miss", {}))):
        misses[new] = min(misses.pop(old), misses.get(new, 1))
        learning.limits = learning.limits | {"max_miss": misses}
    learning.progress = None
    _changed(learning)


def _changed(learning: Learning) -> None:
    learning.version += 1
    learning.requested_at = now()
