"""A task's calibrators and items in the queue, as `learn`, `score` and the worker reach them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sqlalchemy import select

from harness_plugin.calibration.calibrator import Calibrator
from harness_plugin.core.errors import SecondlookError
from harness_plugin.files.output_check import check_not_an_input
from review_queue.calibrators import history, learning_runs
from review_queue.calibrators.learning_runs import NewCalibrator
from review_queue.db import urls
from review_queue.db.engine import Database, open_database
from review_queue.db.models import Learning, Run, StoredCalibrator, Task
from review_queue.errors import QueueError
from review_queue.exports.stored_items import StoredItem, read_items
from review_queue.intake.rerouting import Rerouted, Routing, reroute
from review_queue.labels.listing import chosen_task

__all__ = ["NewCalibrator", "Routing", "StoredItem"]

Queue = Database | str | None
"""An open database, or a URL. None is SECONDLOOK_DB, or else the default file."""


@dataclass(frozen=True)
class Current:
    """How a task's new texts are to be routed."""

    calibrator: Calibrator
    digest: str
    promised: bool
    audit_rate: float | None
    """None unless a lead has chosen one."""
    limits: Any
    """Those that it was proven for."""


@dataclass(frozen=True, kw_only=True)
class Remembered:
    """What the queue holds about a task when a run of `learn` begins."""

    version: int
    limits: dict[str, Any] | None
    state: dict[str, Any] | None
    audit_rate: float | None
    pinned: Calibrator | None
    require_guarantee: bool
    counts: dict[str, int]
    run_times: dict[int, float]
    """When each enqueue began."""


def current_calibrator(db: Queue, task: str, known: Current | None = None) -> Current | None:
    """The task's calibrator in force, if it has one. It is `known` itself if that still holds."""
    with _opened(db) as database, database.read() as session:
        found = session.execute(
            select(StoredCalibrator, Learning.audit_rate)
            .join(Learning, Learning.task_id == StoredCalibrator.task_id)
            .join(Task, Task.id == Learning.task_id)
            .where(Task.name == task, StoredCalibrator.digest == Learning.calibrator)
        ).first()
        if found is None:
            return None
        stored, audit_rate = found
        now = (stored.digest, stored.state == "proven", audit_rate, stored.limits)
        if known and (known.digest, known.promised, known.audit_rate, known.limits) == now:
            return known
        return Current(_calibrator(stored), *now)


def learning_is_due(db: Queue, task: str) -> bool:
    with _opened(db) as database, database.read() as session:
        task_id = session.scalar(select(Task.id).where(Task.name == task))
        return task_id is not None and learning_runs.is_due(session, task_id)


def check_not_the_queue(out: Path, db: str | None) -> None:
    """Refuse to write a file over the queue's own."""
    if file := urls.file_of(urls.resolve(db)):
        check_not_an_input(out, [file])


class QueuedTask:
    """One task of an open database."""

    def __init__(self, database: Database, name: str | None) -> None:
        self._database = database
        with database.read() as session:
            task = chosen_task(session, name)
            self.id, self.name = task.id, task.name
        self.serve_command = urls.serve_command(database.url)

    def remembered(self) -> Remembered:
        with self._database.read() as session:
            learning = session.get(Learning, self.id) or Learning(version=0)
            pinned = (
                history.find(session, self.id, learning.calibrator) if learning.pinned else None
            )
            runs = session.execute(select(Run.id, Run.created_at).where(Run.task_id == self.id))
            return Remembered(
                run_times={run: moment.timestamp() for run, moment in runs},
                version=learning.version,
                limits=learning.limits,
                state=learning.state,
                audit_rate=learning.audit_rate,
                pinned=_calibrator(pinned) if pinned else None,
                require_guarantee=session.get_one(Task, self.id).require_guarantee,
                counts=learning_runs.counts(session, self.id),
            )

    def items(self, ids: Sequence[int] | None = None, *, evidence: bool) -> Iterator[StoredItem]:
        return read_items(self._database, self.id, evidence=evidence, ids=ids)

    def save(
        self,
        version: int,
        *,
        values: dict[str, Any],
        calibrator: NewCalibrator | None,
        require_guarantee: bool | None,
        ended: bool,
        withdrawn: bool,
    ) -> bool:
        """Store a run's result, all or nothing. False if the task has changed since `version`."""
        with self._database.write() as session:
            if (learning := learning_runs.begin_change(session, self.id, version)) is None:
                return False
            if ended:
                history.end_calibrators(session, self.id)
            if withdrawn:
                learning_runs.withdraw_guarantees(session, self.id)
            if calibrator:
                learning_runs.put_in_force(session, learning, calibrator)
            for name, value in values.items():
                setattr(learning, name, value)
            if require_guarantee is not None:
                session.get_one(Task, self.id).require_guarantee = require_guarantee
        return True

    def reroute(self, routings: Iterable[Routing]) -> Rerouted:
        return reroute(self._database, self.id, routings)

    def is_at(self, version: int) -> bool:
        with self._database.read() as session:
            query = select(Learning.version).where(Learning.task_id == self.id)
            return session.scalar(query) == version

    def finish(
        self, version: int, seen: dict[str, int], asked: Sequence[int], progress: dict[str, Any]
    ) -> bool:
        with self._database.write() as session:
            return learning_runs.finish(
                session, self.id, version, seen=seen, asked=asked, progress=progress
            )


@contextmanager
def queued_task(db: Queue, name: str | None) -> Iterator[QueuedTask]:
    """The task with this name, or else the only one."""
    with _opened(db, must_exist=True) as database:
        yield QueuedTask(database, name)


@contextmanager
def _opened(db: Queue, *, must_exist: bool = False) -> Iterator[Database]:
    try:
        if isinstance(db, Database):
            yield db
        else:
            with open_database(db, must_exist=must_exist) as database:
                yield database
    except QueueError as error:
        raise SecondlookError(error.message) from None


def _calibrator(stored: StoredCalibrator) -> Calibrator:
    """A guarantee that was withdrawn leaves its rule, which then promises nothing."""
    calibrator = Calibrator.model_validate(stored.content)
    if stored.state == "proven":
        return calibrator
    return Calibrator(fits=[fit.routing_by(fit.rule) for fit in calibrator.fits])
