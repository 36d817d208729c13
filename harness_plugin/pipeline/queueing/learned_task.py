"""One task of the queue, as a run of `learn` reads and changes it."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Self, TypeVar

from pydantic import BaseModel
from sqlalchemy.orm import Session

from harness_plugin.calibration.calibrator import Calibrator, Fit
from harness_plugin.calibration.rules import Rule
from harness_plugin.core.errors import SecondlookError
from harness_plugin.pipeline.queueing.calibrators import Queue, opened, stored_fit
from review_queue.calibrators import history, learning_runs, proposals, requests
from review_queue.calibrators.proposals import ItemView, Proposed
from review_queue.calibrators.requests import LookAgain, Request
from review_queue.calibrators.standing import standing_of
from review_queue.contract.progress import Progress
from review_queue.db import bulk, jobs, urls
from review_queue.db.engine import Database
from review_queue.db.models import Learning, StoredGate, Task
from review_queue.db.pacing import Pace
from review_queue.exports.stored_items import StoredItem, read_items
from review_queue.intake import rerouting
from review_queue.intake.rerouting import Routing
from review_queue.labels.listing import chosen_task

__all__ = ["ItemView", "LookAgain", "Proposed", "Request", "Routing", "StoredItem", "proposals"]

T = TypeVar("T")
_UNLIMITED = 2**40


class Outdated(Exception):
    """A lead or another run has changed the task since this run read it."""


class QueuedTask:
    """Its attributes are as they were when it was last `refreshed`."""

    def __init__(self, database: Database, name: str | None) -> None:
        self._database = database
        with database.read() as session:
            task = chosen_task(session, name)
            self.id, self.name = task.id, task.name
        self.refreshed()

    def refreshed(self) -> Self:
        with jobs.read_between(self._database) as session:
            self._task = task = session.get_one(Task, self.id)
            learning = session.get(Learning, self.id) or Learning(version=0)
            gate = session.get(StoredGate, self.id)
            stored = history.find(session, self.id, learning.calibrator)
            self._version, self._accepted = learning.version, gate.accepted if gate else 0
            self._look_again = learning.look_again
            self.state, self.progress = learning.state, history.progress_of(learning)
            self.limits = history.limits_of(learning)
            self.fit = stored_fit(stored, task) if stored else None
            self.pinned = bool(learning.pinned)
            self.audit_rate, self.review_rate = learning.audit_rate, learning.review_rate
            self.restart_at, self.rules_changed_at = learning.restart_at, learning.rules_changed_at
            self.lines = learning_runs.count_lines(session, self.id)
            self.texts_a_day = learning_runs.texts_a_day(session, self.id)
        self.is_stream, self.waived = self.texts_a_day > 0, task.require_guarantee is False
        self.today, self.decisions_for_a_text = task.current_label, task.decisions_for_a_text
        return self

    def read(self, query: Callable[..., T], *arguments: Any) -> T:
        """The result of a function of `proposals`."""
        with self._database.read() as session:
            return query(session, self.id, *arguments)

    def counts(self) -> Counter[str]:
        return self.read(learning_runs.count_states)

    def items(self, ids: Sequence[int], *, evidence: bool) -> Iterator[StoredItem]:
        return read_items(self._database, self._task, evidence=evidence, ids=ids)

    def newest_line(self) -> dict[str, Any] | None:
        ids = self.read(learning_runs.last_scored)
        return next((stored.line for stored in self.items(ids, evidence=True)), None)

    def consequences(self, request: Request) -> list[str]:
        return self.read(requests.consequences, request)

    def take(self, request: Request) -> None:
        with self._database.write() as session:
            requests.take(session, self.id, request)

    @contextmanager
    def noting_failure(self) -> Iterator[None]:
        """For the dashboard and health."""
        try:
            yield
        except SecondlookError as error:
            with self._database.write() as session:
                learning_runs.note_failure(session, self.id, error.message)
            raise

    @contextmanager
    def changing(self, state: BaseModel) -> Iterator[Session]:
        """A transaction that stores the state too, as it is at its end."""
        with self._database.write() as session:
            bulk.begin(session)
            learning = learning_runs.begin_change(session, self.id, self._version)
            if learning is None:
                raise Outdated
            yield session
            learning.state = state.model_dump(mode="json")
        self._version += 1

    def shut_gate(self, session: Session) -> int:
        """Returns the number of the last proposal."""
        gate = session.get_one(StoredGate, self.id)
        gate.calibrator, gate.rule, gate.promised = None, None, False
        return gate.proposed

    def open_gate(
        self,
        state: BaseModel,
        fit: Fit,
        rule: Rule | None,
        rate: float,
        room: int,
        *,
        promised: bool,
    ) -> None:
        with self.changing(state) as session:
            gate = session.get_one(StoredGate, self.id)
            gate.calibrator, gate.rule = (fit.digest, rule.model_dump()) if rule else (None, None)
            gate.rate, gate.promised = rate, promised
            gate.accept_until = self._accepted + (_UNLIMITED if self.waived else room)

    def put_in_force(self, state: BaseModel, fit: Fit, stale: list[int]) -> None:
        with self.changing(state) as session:
            content = Calibrator(fits=[fit]).model_dump()
            learning_runs.put_in_force(session, self.id, fit.digest, content, fit.labelled, stale)

    def take_back(self) -> None:
        if self._look_again:
            ids = self.read(requests.accepted_ids, LookAgain.model_validate(self._look_again))
            self._in_steps(rerouting.take_back, ids)
            with self._database.write() as session:
                if (learning := history.locked(session, self.id)).version != self._version:
                    raise Outdated
                learning.look_again = None

    def accept(self, ids: Sequence[int], *, promised: bool) -> None:
        self._in_steps(rerouting.accept, ids, promised)

    def reroute(self, routings: Sequence[Routing]) -> list[int]:
        """Returns the items that became audits, in their order."""
        return self._in_steps(rerouting.reroute, routings, self.is_stream or self.waived)

    def keep_chances(self, chances: Mapping[int, Any]) -> None:
        self._in_steps(rerouting.keep_chances, sorted(chances.items()))

    def ask(self, ids: Sequence[int], before: Sequence[int]) -> None:
        places = dict.fromkeys(before) | {item: place for place, item in enumerate(ids)}
        self._in_steps(rerouting.ask, list(places.items()))

    def finish(self, progress: Progress, stale: list[int]) -> list[str]:
        """Store the progress, and return what there is to say."""
        with self._database.write() as session:
            if not learning_runs.finish(
                session, self.id, self._version, progress, self.lines, stale
            ):
                raise Outdated
        with self._database.read() as session:
            standing = standing_of(session, session.get_one(Task, self.id))
            return standing.sentences(serve=urls.serve_command(self._database.url))

    def _in_steps(self, write: Callable[..., Any], rows: Sequence[Any], *more: Any) -> list[int]:
        found: list[int] = []
        with Pace(self._database) as pace:
            for batch in bulk.batches(rows, lambda _: 0):
                with pace.write() as session:
                    bulk.begin(session)
                    if session.get_one(Learning, self.id).version != self._version:
                        raise Outdated
                    found += write(session, self._task, batch, *more) or ()
        return found


@contextmanager
def queued_task(db: Queue, name: str | None) -> Iterator[QueuedTask]:
    """The task with this name, or else the only one."""
    with opened(db, must_exist=True) as database:
        yield QueuedTask(database, name)
