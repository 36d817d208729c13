"""What a lead can do with a task's limits and calibrators. The next `learn` acts on it."""

from collections.abc import Sequence

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from review_queue.contract.limits import TaskLimits
from review_queue.contract.progress import Progress
from review_queue.db.columns import now
from review_queue.db.models import Learning, StoredCalibrator, StoredGate, Task
from review_queue.errors import QueueError, quoted


def require_guarantee(session: Session, task_id: int) -> None:
    """Unless a lead has chosen otherwise."""
    unchosen = update(Task).where(Task.id == task_id, Task.require_guarantee.is_(None))
    session.execute(unchosen.values(require_guarantee=True))


def set_requirement(session: Session, task: Task, required: bool) -> None:
    """A lead's choice."""
    if task.require_guarantee is not required:
        task.require_guarantee = required
        if session.get(Learning, task.id):
            note_change(session, locked(session, task.id))


def locked(session: Session, task_id: int) -> Learning:
    """The task's row for a change in this transaction. Making it hands the task to `learn`."""
    # The task's own row is the lock, since there may be no other yet.
    session.execute(select(Task.id).where(Task.id == task_id).with_for_update(key_share=True))
    learning = session.get(Learning, task_id, populate_existing=True)
    if learning is None:
        session.add_all([learning := Learning(task_id=task_id), StoredGate(task_id=task_id)])
        require_guarantee(session, task_id)
    return learning


def limits_of(learning: Learning) -> TaskLimits:
    return TaskLimits.model_validate(learning.limits or {})


def progress_of(learning: Learning) -> Progress | None:
    return Progress.model_validate(learning.progress) if learning.progress else None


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
            f"The calibrator {digest} was made for a list of labels that the task no "
            "longer has. Choose a later one."
        )
    learning.calibrator, learning.pinned = digest, True
    note_change(session, learning)
    return calibrator


def follow_newest(session: Session, task_id: int) -> None:
    """Let `learn` choose the calibrator again."""
    learning = locked(session, task_id)
    if learning.pinned:
        learning.pinned = False
        note_change(session, learning)


def change_rules(session: Session, task_id: int) -> None:
    """The guidelines now give other labels to some texts, so the verdicts so far prove nothing."""
    if session.get(Learning, task_id):
        learning = locked(session, task_id)
        learning.restart_at = learning.rules_changed_at = now()
        note_change(session, learning)


def end_calibrators(session: Session, task_id: int) -> None:
    """Take all of a task's calibrators out of use, since its list of labels has changed."""
    if session.get(Learning, task_id):
        ours = update(StoredCalibrator).where(StoredCalibrator.task_id == task_id)
        session.execute(ours.values(state="ended"))
        learning = locked(session, task_id)
        learning.calibrator, learning.pinned = None, False
        note_change(session, learning)


def follow_labels(session: Session, task: Task, *, merged: bool) -> None:
    """A new name changes nothing else. A merge changes what the limits mean."""
    if session.get(Learning, task.id) is None:
        return
    learning, today = locked(session, task.id), task.current_label
    learning.limits = limits_of(learning).renamed(today).model_dump()
    own = TaskLimits.model_validate(learning.label_set_limits or {})
    learning.label_set_limits = own.renamed(today).model_dump()
    if progress := progress_of(learning):
        learning.progress = progress.renamed(today).model_dump(mode="json")
    learning.version += 1
    if merged:
        learning.restart_at = now()
        end_calibrators(session, task.id)


def note_change(session: Session, learning: Learning) -> None:
    """Nothing is proposed until `learn` has planned for it."""
    learning.version += 1
    learning.requested_at = now()
    gate = update(StoredGate).where(StoredGate.task_id == learning.task_id)
    session.execute(gate.values(calibrator=None, rule=None))
