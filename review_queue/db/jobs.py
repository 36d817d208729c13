"""Changes that are too large for one transaction, and must still be all or nothing.

A job is first staged: its steps are written to a table that nothing else reads. One short
transaction then commits it. After that each step is carried out and deleted in a transaction of
its own, so nobody waits longer than a step takes. A job that is killed before its commit has
changed nothing. One that is killed after it is finished by the next command, or by the site.

Only one committed job has steps left at any time.
"""

import logging
import marshal
import pkgutil
import secrets
import threading
import time
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any

from sqlalchemy import delete, exists, select, update
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Session

from review_queue.db import bulk
from review_queue.db.columns import now
from review_queue.db.engine import Database
from review_queue.db.models import Job, JobStep
from review_queue.db.pacing import Pace
from review_queue.errors import Busy, QueueError

STEP_FUNCTIONS = {
    "enqueue": "review_queue.intake.writing:write_step",
    "import": "review_queue.labels.importing:write_step",
    "rename": "review_queue.labels.changes:write_step",
}
"""Each takes a session, the job's plan and one step's work, and returns what it counted."""
STALLED_AFTER = timedelta(seconds=2)
"""A committed job that has made no step for this long is taken over. Two may safely share one."""
ABANDONED_AFTER = timedelta(minutes=1)
"""A job that has staged nothing for this long is discarded."""
PURGE_PATIENCE = timedelta(seconds=10)
"""The same during a purge, which waits to be sure that no killed job keeps a copy of a text."""

_RECEIPT_KEPT = timedelta(hours=1)  # for an owner that was only slow, and will want the counts
_LOOK_SECONDS = 0.1
_DISCARDED = "discarded"
_MARSHAL_VERSION = 4  # every Python since 3.4 reads it

_HAS_STEPS = exists().where(JobStep.job_id == Job.id)
_UNFINISHED = select(Job).where(Job.committed, _HAS_STEPS).limit(1)
_log = logging.getLogger(__name__)


class NewJob:
    """Use it as a context manager, which discards the job unless it has been committed."""

    def __init__(self, database: Database, kind: str) -> None:
        self._database = database
        self._kind = kind
        self._id = secrets.token_hex(16)
        self._steps = 0
        self._touched_at = now()

    def __enter__(self) -> "NewJob":
        finish(self._database)
        with self._database.write(durable=False) as session:
            session.add(Job(id=self._id, kind=self._kind))
        self._pace = Pace(self._database)
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        with self._pace, suppress(Busy, SQLAlchemyError):  # or a later job discards it
            if failure:
                _discard(self._pace, self._id, Job.committed.is_(False))

    def add(self, work: Any, *, names: Iterable[int] = (), room: int = 0) -> None:
        """Stage a step. `work` is made of lists, tuples and plain values.

        `room` is about how many bytes the step will write. SQLite gives the step's own pages to
        those rows, so a disk that is too small is found out before the commit.
        """
        packed = marshal.dumps(work, _MARSHAL_VERSION).ljust(room if self._database.file else 0)
        step = {"job_id": self._id, "number": self._steps, "names": array("q", names).tobytes()}
        with self._pace.write(durable=False) as session:
            self._touch(session)
            bulk.add(session, JobStep.__tablename__, [step | {"work": packed}])
        self._steps += 1

    def keep_alive(self) -> None:
        """Show that the job is going on, although it has nothing to stage just now."""
        if now() - self._touched_at > STALLED_AFTER:
            with self._pace.write(durable=False) as session:
                self._touch(session)

    @contextmanager
    def commit(self) -> Iterator[tuple[Session, dict[str, Any]]]:
        """The transaction that commits the job, and the plan for the caller to fill in."""
        while True:
            self.wait_for_others()
            with self._pace.write() as session:
                bulk.begin(session)
                if unfinished(session) is None:
                    self._touch(session)
                    plan: dict[str, Any] = {}
                    yield session, plan
                    this = update(Job).where(Job.id == self._id)
                    session.execute(this.values(committed=True, plan=plan))
                    return

    def wait_for_others(self) -> None:
        for _ in _finishing(self._database):
            self.keep_alive()

    def carry_out(self) -> Counter[str]:
        """Do the steps of the committed job, and add up what they counted."""
        accepted = (
            f"The {self._kind} has been accepted, but not all of it is carried out. "
            "The site or the next command will finish it."
        )
        try:
            while _do_step(self._pace, self._id):
                pass
        except Busy as error:
            raise Busy(f"{error.message} {accepted}") from None
        except (KeyboardInterrupt, SQLAlchemyError):
            _log.warning(accepted)
            raise
        with self._database.read() as session:
            counts = session.scalar(select(Job.counts).where(Job.id == self._id))
        with suppress(Busy, SQLAlchemyError):  # the work is done, and a later job tidies up
            _discard(self._pace, self._id)
        return Counter(counts)

    def _touch(self, session: Session) -> None:
        self._touched_at = now()
        this = update(Job).where(Job.id == self._id, Job.kind == self._kind)
        if session.scalar(this.values(touched_at=now()).returning(Job.id)) is None:
            raise QueueError(
                f"The {self._kind} stood still for so long that it was given up, and nothing "
                "was changed. Run it again."
            )


def unfinished(session: Session) -> Job | None:
    """The committed job that is being carried out, if there is one."""
    return session.scalar(_UNFINISHED)


def will_store(session: Session, names: set[int]) -> bool:
    """Whether a committed job has yet to store a line under one of these names."""
    waiting = session.scalars(select(JobStep.names).join(Job).where(Job.committed))
    return any(not names.isdisjoint(array("q", packed)) for packed in waiting.all())


def finish(database: Database) -> None:
    """Wait for the job that is being carried out, or finish it if it was killed."""
    for _ in _finishing(database):
        pass
    discard_abandoned(database)


@contextmanager
def read_between(database: Database) -> Iterator[Session]:
    """A snapshot in which every job has changed either all or nothing."""
    while True:
        with database.read() as session:
            if unfinished(session) is None:
                yield session
                return
        finish(database)


def discard_abandoned(database: Database, after: timedelta | None = None) -> None:
    """Remove what killed jobs had staged, which holds users' texts."""
    silence = ABANDONED_AFTER if after is None else after
    staged = Job.committed.is_(False) & (Job.touched_at < now() - silence)
    done = ~_HAS_STEPS & (Job.touched_at < now() - _RECEIPT_KEPT)
    with database.read() as session:
        abandoned = session.scalars(select(Job.id).where(staged | done)).all()
    for job_id in abandoned:
        with Pace(database) as pace:
            _discard(pace, job_id, staged | done)


def discard_stalled(database: Database) -> None:
    """Wait until each job that is being staged has shown life, or can be discarded."""
    start = now()
    silent = select(Job.id).where(Job.committed.is_(False), Job.touched_at < start).limit(1)
    while True:
        discard_abandoned(database, PURGE_PATIENCE)
        with database.read() as session:
            if session.scalar(silent) is None:
                return
        time.sleep(_LOOK_SECONDS)


@contextmanager
def finishing_in_background(database: Database) -> Iterator[None]:
    """While the block runs, finish or discard the jobs that were killed."""
    stop = threading.Event()

    def watch() -> None:
        failing = False
        while not stop.wait(STALLED_AFTER.total_seconds()):
            try:
                for _ in _finishing(database):
                    if stop.is_set():
                        return
                discard_abandoned(database)
                failing = False
            except (QueueError, SQLAlchemyError) as error:
                if not failing:  # once for each outage is enough
                    _log.error("Cannot look after long jobs: %s", getattr(error, "orig", error))
                failing = True

    thread = threading.Thread(target=watch, name="jobs", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(STALLED_AFTER.total_seconds())


def _finishing(database: Database) -> Iterator[None]:
    """Go on until no committed job has steps left, and yield after each step or wait."""
    while True:
        with database.read() as session:
            job = unfinished(session)
        if job is None:
            return
        if abs(now() - job.touched_at) < STALLED_AFTER:
            time.sleep(_LOOK_SECONDS)
            yield
            continue
        with Pace(database) as pace:
            while _do_step(pace, job.id):
                yield


def _do_step(pace: Pace, job_id: str) -> bool:
    """Carry out the job's next step. Returns whether there was one."""
    steps = select(JobStep).where(JobStep.job_id == job_id).order_by(JobStep.number)
    with pace.write() as session:
        bulk.begin(session)
        step = session.scalar(steps.limit(1))
        if step is None:
            return False
        job = session.get_one(Job, job_id)
        work = marshal.loads(step.work)
        session.delete(step)
        session.flush()
        counted = pkgutil.resolve_name(STEP_FUNCTIONS[job.kind])(session, job.plan, work)
        job.counts, job.touched_at = dict(Counter(job.counts) + counted), now()
    return True


def _discard(pace: Pace, job_id: str, *conditions: Any) -> None:
    """Delete a job, a step at a time, if it still meets the conditions."""
    this, its_steps = Job.id == job_id, JobStep.job_id == job_id
    with pace.write(durable=False) as session:
        # Under another kind, its owner can no longer add to it or commit it.
        claim = update(Job).where(this, *conditions).values(kind=_DISCARDED).returning(Job.id)
        if session.scalar(claim.execution_options(synchronize_session=False)) is None:
            return
    while True:
        with pace.write(durable=False) as session:
            first = session.scalar(select(JobStep.number).where(its_steps).limit(1))
            if first is None:
                session.execute(delete(Job).where(this))
                return
            session.execute(delete(JobStep).where(its_steps, JobStep.number == first))
