"""The queue as a worker sees it: tasks' setups, and the texts that wait for a model."""

import json
import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from sqlalchemy import select
from sqlalchemy.exc import InterfaceError, OperationalError, TimeoutError

from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.label_set import LabelSet
from harness_plugin.core.records import FORMAT
from harness_plugin.pipeline.queueing import calibrators
from harness_plugin.pipeline.queueing.cached_replies import forget_replies
from harness_plugin.pipeline.queueing.calibrators import Current
from review_queue.db.engine import Database, open_database
from review_queue.db.models import Learning, Task
from review_queue.db.predictions import decode_line, offered_labels
from review_queue.db.stalled import ending_stalled_sessions
from review_queue.errors import BadLine, Busy, QueueError
from review_queue.intake.lines import parse
from review_queue.intake.storing import store_lines
from review_queue.live import claims, rescoring, setups
from review_queue.live.claims import Claimed
from review_queue.live.setups import StoredSetup
from review_queue.live.workers import RegisteredWorker
from review_queue.retention.expiry import expiring_in_background
from review_queue.tasks import settings
from review_queue.webhooks.sending import cause_of

__all__ = ["Claimed", "Current", "LabelChanges", "LiveQueue", "StoredSetup"]

_log = logging.getLogger(__name__)

_RETRY_SECONDS = 1.0
P = ParamSpec("P")
T = TypeVar("T")


class Unstorable(SecondlookError):
    """The queue has refused a prediction."""


@contextmanager
def _opened(db: str | None) -> Iterator[Database]:
    try:
        with open_database(db) as database:
            yield database
    except QueueError as error:
        raise SecondlookError(error.message) from None


def check_storable(label_set: LabelSet) -> None:
    """Refuse a label set whose every prediction the queue would refuse."""
    answer = {"format": FORMAT, "id": "1", "text": "", "label": "", "confidence": 0}
    try:
        parse(json.dumps(label_set.prediction_fields() | answer), 1)
    except BadLine as error:
        raise SecondlookError(
            f"The queue could not store its predictions: {error.fault} Change the label set."
        ) from None


def store_setup(
    db: str | None, task: str, content: dict[str, Any], *, max_backlog: int | None = None
) -> bool:
    """Returns whether the task's setup is another than before."""
    check_storable(LabelSet.model_validate(content["label_set"]))
    with _opened(db) as database, database.write() as session:
        return setups.remember(session, task, content, max_backlog=max_backlog)


def stored_setups(db: str | None) -> dict[str, tuple[dict[str, Any], int]]:
    """Each task's setup, and the backlog that it allows."""
    with _opened(db) as database, database.read() as session:
        return {
            name: (setups.content_of(session, name), stored.max_backlog)
            for name, stored in setups.every_setup(session).items()
        }


def _outlasting_outages(operation: Callable[P, T]) -> Callable[P, T]:
    """Repeat the operation until the database is back, so that no scored batch is thrown away."""

    @wraps(operation)
    def persistent(*arguments: P.args, **options: P.kwargs) -> T:
        said = None
        while True:
            try:
                return operation(*arguments, **options)
            except (OperationalError, InterfaceError, TimeoutError, Busy) as error:
                if (cause := cause_of(error)) != said:
                    _log.error("The worker waits for the database: %s", said := cause)
                time.sleep(_RETRY_SECONDS)

    return persistent


@dataclass(frozen=True, kw_only=True)
class LabelChanges:
    """What leads have renamed, merged and added since a task's label set was written."""

    renamed_labels: dict[str, str]
    added_labels: dict[str, str]

    def __bool__(self) -> bool:
        return bool(self.renamed_labels or self.added_labels)

    def labels(self, names: list[str]) -> list[str]:
        return offered_labels(names, Task(**vars(self)))

    def line(self, fields: dict[str, Any]) -> dict[str, Any]:
        """A line as the queue would give it to `learn`."""
        return decode_line(json.dumps(fields).encode(), Task(**vars(self)))


class LiveQueue:
    """One worker's connection. While it is open, the worker is alive, sends webhooks and
    carries out retention."""

    def __init__(
        self, database: Database, worker: RegisteredWorker, tasks: Sequence[str] | None
    ) -> None:
        self._database, self._worker, self._tasks = database, worker, tasks
        self.report = worker.report
        self.acquire_lock = _outlasting_outages(worker.acquire_lock)
        self.release_lock = _outlasting_outages(worker.release_lock)

    @classmethod
    @contextmanager
    def open(
        cls, db: str | None, tasks: Sequence[str] | None, lease: timedelta
    ) -> Iterator["LiveQueue"]:
        """`tasks` are the names of those to work on, or None for all, also those made later."""
        with _opened(db) as database:
            with database.read() as session:
                for name in tasks or ():
                    settings.task_named(session, name)
            with (
                ending_stalled_sessions(database),
                RegisteredWorker(database, tasks, lease) as worker,
            ):
                queue = cls(database, worker, tasks)
                with expiring_in_background(database, worker, queue._takes, forget_replies):
                    yield queue

    def __str__(self) -> str:
        return str(self._database)

    @property
    def secret_url(self) -> str:
        """The database's URL with its password, for a child process's environment."""
        return self._database.url.render_as_string(hide_password=False)

    @_outlasting_outages
    def setups(self) -> dict[str, StoredSetup]:
        """Those of the tasks to score. `score` leaves a setup behind for every experiment, so of
        several that were not asked for by name, only those count that get texts."""
        with self._database.read() as session:
            every = setups.every_setup(session)
        if self._tasks is None and len(every) > 1:
            return {name: setup for name, setup in every.items() if setup.has_texts}
        return {name: setup for name, setup in every.items() if self._takes(name)}

    @_outlasting_outages
    def setup_content(self, task: str) -> dict[str, Any]:
        with self._database.read() as session:
            return setups.content_of(session, task)

    @_outlasting_outages
    def tasks_with_work(self) -> tuple[set[int], set[int]]:
        with self._database.read() as session:
            return claims.tasks_with_work(session, self._worker.id)

    @_outlasting_outages
    def claim(self, task_id: int, limit: int) -> list[Claimed]:
        with self._database.write(durable=False) as session:
            return claims.claim(session, self._worker.id, task_id, limit)

    @_outlasting_outages
    def finish(self, lines: Mapping[int, str]) -> int:
        try:
            with self._database.write() as session:
                return claims.finish(session, self._worker.id, lines)
        except BadLine as error:
            raise Unstorable(error.fault) from None

    @_outlasting_outages
    def sealed_texts(self, task_id: int, limit: int) -> list[Claimed]:
        with self._database.read() as session:
            return self._worker.sealed.texts(session, task_id, limit)

    @_outlasting_outages
    def answer_sealed(self, lines: Mapping[int, str]) -> None:
        with self._database.write(durable=False) as session:
            self._worker.sealed.answer(session, lines)

    @_outlasting_outages
    def hand_back(self, *, failure: str | None = None) -> None:
        with self._database.write(durable=False) as session:
            claims.hand_back(session, self._worker.id, failure=failure)

    @_outlasting_outages
    def current_calibrator(self, task: str, known: Current | None) -> Current | None:
        return calibrators.current_calibrator(self._database, task, known)

    @_outlasting_outages
    def learning_tasks(self) -> list[str]:
        """The tasks for which someone has run `learn`, asked for it or set limits."""
        with self._database.read() as session:
            names = session.scalars(select(Task.name).join(Learning, Learning.task_id == Task.id))
            return list(filter(self._takes, names))

    @_outlasting_outages
    def learning_is_due(self, task: str) -> bool:
        return calibrators.learning_is_due(self._database, task)

    @_outlasting_outages
    def texts_to_rescore(self, task_id: int, limit: int) -> list[Claimed]:
        with self._database.read() as session:
            if not rescoring.is_wanted(session, task_id):
                return []
        with self._database.write(durable=False) as session:
            return rescoring.take(session, task_id, limit)

    @_outlasting_outages
    def store_rescored(self, lines: Mapping[int, str]) -> None:
        with self._database.write() as session:
            store_lines(session, lines.values(), live=False)

    @_outlasting_outages
    def label_changes(self, task: str) -> LabelChanges:
        with self._database.read() as session:
            found = settings.task_named(session, task)
            return LabelChanges(
                renamed_labels=found.renamed_labels, added_labels=found.added_labels
            )

    def _takes(self, task: str) -> bool:
        return self._tasks is None or task in self._tasks
