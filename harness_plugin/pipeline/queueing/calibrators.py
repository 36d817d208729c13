"""A task's calibrator in the queue, as `score` and the worker reach it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sqlalchemy import bindparam, select

from harness_plugin.calibration.calibrator import Calibrator, Fit
from harness_plugin.calibration.risk_control.controller import fewest_texts
from harness_plugin.calibration.risk_control.proof import part_of_period
from harness_plugin.calibration.rules import Rule
from harness_plugin.core.errors import SecondlookError
from harness_plugin.files.output_check import check_not_an_input
from review_queue.calibrators import history, learning_runs, requests
from review_queue.db import urls
from review_queue.db.engine import Database, open_database
from review_queue.db.models import Learning, StoredCalibrator, StoredGate, Task
from review_queue.errors import QueueError
from review_queue.tasks import settings

Queue = Database | str | None
"""An open database, or a URL. None is SECONDLOOK_DB, or else the default file."""
_IN_FORCE = (
    select(StoredCalibrator.id, StoredCalibrator.task_id, StoredCalibrator.digest)
    .add_columns(StoredGate.rule, Task.renamed_labels)
    .join(Task, Task.id == StoredCalibrator.task_id)
    .join(Learning, Learning.task_id == Task.id)
    .join(StoredGate, StoredGate.task_id == Task.id)
    .where(Task.name == bindparam("task"), StoredCalibrator.digest == Learning.calibrator)
)


@dataclass(frozen=True)
class Current:
    """How a task's new texts are to be routed."""

    calibrator: Calibrator
    digest: str
    rule: Any
    renamed_labels: dict[str, str]


def current_calibrator(db: Queue, task: str, known: Current | None = None) -> Current | None:
    """The task's calibrator in force, if it has one. It is `known` itself if that still holds."""
    with opened(db) as database, database.read() as session:
        found = session.connection().execute(_IN_FORCE, {"task": task}).first()
        if found is None:
            return None
        now = (found.digest, found.rule, found.renamed_labels)
        if known and (known.digest, known.rule, known.renamed_labels) == now:
            return known
        stored = session.get_one(StoredCalibrator, found.id)
        owner = session.get_one(Task, found.task_id)
        rule = found.rule and Rule.model_validate(found.rule).renamed(owner.current_label)
        fit = stored_fit(stored, owner).model_copy(update={"unproven": rule})
        return Current(Calibrator(fits=[fit]), *now)


def stored_fit(stored: StoredCalibrator, task: Task) -> Fit:
    """With today's names for its labels, and no rule. It keeps its own name."""
    (fit,) = Calibrator.model_validate(stored.content).fits
    labels = fit.labels and [task.current_label(label) for label in fit.labels]
    return fit.model_copy(update={"labels": labels, "guarantee": None, "unproven": None})


def require_guarantee(db: Queue, task: str, choice: bool | None) -> bool:
    """Make the task if it is new. Without a `choice`, one is required unless a lead has said no."""
    with opened(db) as database, database.write() as session:
        found = settings.register_task(session, task, None)
        if choice is None:
            history.require_guarantee(session, found.id)
        else:
            history.set_requirement(session, found, choice)
        return found.require_guarantee is not False


def too_few_texts(db: Queue, task: str, line: dict[str, Any], new: int) -> str | None:
    """What to say where the task, with so many new texts, is too small to prove its error limit."""
    with opened(db) as database, database.read() as session:
        found = settings.find_task(session, task)
        if found and found.require_guarantee is False:
            return None
        learning = (found and session.get(Learning, found.id)) or Learning()
        texts = new + (learning_runs.count_states(session, found.id).total() if found else 0)
        wanted = requests.wanted_limits(learning, line)
    limits = wanted.each()
    for limit in (x for x in limits if x.label is None):
        delta = (1 - wanted.confidence) * part_of_period(1) / len(limits)
        if texts < (fewest := fewest_texts(limit, delta)):
            return (
                f"These are too few texts to prove anything: even with a model that makes no "
                f"mistake, it takes about {fewest:,} to prove that {limit}. Until there are more, "
                "each needs a person. --no-require-guarantee accepts labels without a proof."
            )
    return None


def learning_is_due(db: Queue, task: str) -> bool:
    with opened(db) as database, database.read() as session:
        task_id = session.scalar(select(Task.id).where(Task.name == task))
        return task_id is not None and learning_runs.is_due(session, task_id)


def check_not_the_queue(out: Path, db: str | None) -> None:
    """Refuse to write a file over the queue's own."""
    if file := urls.file_of(urls.resolve(db)):
        check_not_an_input(out, [file])


@contextmanager
def opened(db: Queue, *, must_exist: bool = False) -> Iterator[Database]:
    try:
        if isinstance(db, Database):
            yield db
        else:
            with open_database(db, must_exist=must_exist) as database:
                yield database
    except QueueError as error:
        raise SecondlookError(error.message) from None
