"""Having a task judge texts while the request waits, for the protocols of other services."""

import random
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from flask import current_app, g
from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from review_queue.api.categories import Categories
from review_queue.api.errors import NotNow, Refusal, TooManyAtOnce
from review_queue.api.judgements import Judgement
from review_queue.contract.spelling import tidy
from review_queue.db.columns import AnyRow, now
from review_queue.db.models import Item, Learning, Prediction, Setup, Task, Worker
from review_queue.db.predictions import decode_line
from review_queue.errors import quoted
from review_queue.live import setups
from review_queue.pages.context import database
from review_queue.pages.slow_lane import slow_lane
from review_queue.verdicts import copies

WAIT_SECONDS = 20.0

_SET_UP = select(Task, Setup.version).join(Setup, Setup.task_id == Task.id).order_by(Task.name)
_LEARNED = select(Learning.limits, Learning.progress).where(Learning.task_id == bindparam("task"))
_ALIVE = select(Worker.id, Worker.public_key, Worker.tasks, Worker.problems).where(
    Worker.alive_until > bindparam("now")
)
_SCORED = (
    select(Item.key, Item.verdict, Prediction.line)
    .join(Prediction, (Prediction.item_id == Item.id) & (Prediction.run_id == Item.newest_run_id))
    # "+ 0" hides the task from the planner, which would walk all its items.
    .where(Item.key.in_(bindparam("keys")), Item.task_id + 0 == bindparam("task"))
)


@dataclass(frozen=True)
class Judge:
    """A task that can say whether a text is harmless."""

    task: Task
    categories: Categories
    workers: list[AnyRow]
    """Those that are alive and take its texts."""

    def judge(
        self, texts: Mapping[str, str], fields: dict[str, Any] | None = None
    ) -> dict[str, Judgement]:
        """Post the texts, given by their new ids, like any other."""
        from review_queue.live.bodies import PostedText

        if not texts:
            return {}
        posted = [
            PostedText(task=self.task.name, id=key, text=text, fields=fields)
            for key, text in texts.items()
        ]
        with self._waiting():
            current_app.config["DISPATCHER"].post(dict(enumerate(posted, 1)), WAIT_SECONDS)
        with database().read() as session:
            wanted = {"keys": list(texts), "task": self.task.id}
            rows = session.connection().execute(_SCORED, wanted).all()
        if len(rows) < len(texts):
            raise self._too_late()
        return {
            row.key: Judgement.of_verdict(row.verdict, self.categories)
            if row.verdict
            else Judgement.of_prediction(decode_line(row.line, self.task), self.categories)
            for row in rows
        }

    def judge_unstored(self, text: str) -> Judgement:
        from review_queue.live.sealed import Question

        with database().read() as session:
            if verdict := copies.verdict_of(session, self.task, tidy(text)):
                return Judgement.of_verdict(verdict, self.categories)
        with self._waiting():
            well = [x for x in self.workers if self.task.name not in dict(x.problems)]
            worker = random.choice(well or self.workers)
            question = Question(text, self.task.id, worker.id, worker.public_key, WAIT_SECONDS)
            if line := current_app.config["DISPATCHER"].ask(question, WAIT_SECONDS):
                return Judgement.of_prediction(line, self.categories)
        raise self._too_late()

    @contextmanager
    def _waiting(self) -> Iterator[None]:
        if not self.workers:
            raise NotNow(
                f"No worker is running for the task {quoted(self.task.name)}. "
                "Start one with `secondlook work`."
            )
        with slow_lane() as admitted:
            if not admitted:
                raise TooManyAtOnce
            yield

    def _too_late(self) -> NotNow:
        return NotNow(
            f"The task {quoted(self.task.name)} gave no answer within {WAIT_SECONDS:g} seconds. "
            "Try again, and see /api/v1/health for the cause."
        )


def judge_named(name: str | None) -> Judge:
    """The task with this name, or else the token's task, or else the only one."""
    with database().read() as session:
        task, version = _chosen(session, name)
        label_set = _label_set(session, task, version)
        connection = session.connection()
        limits, progress = connection.execute(_LEARNED, {"task": task.id}).first() or ({}, {})
        workers = connection.execute(_ALIVE, {"now": now()}).all()
    named = (each.get("harmless") for each in (limits, label_set, progress) if each)
    if not (harmless := next(filter(None, named), None)):
        raise Refusal(
            f"The task {quoted(task.name)} cannot flag texts until it knows which label needs no "
            "action. Name it with `secondlook setup --task NAME --harmless LABEL`."
        )
    return Judge(
        task,
        Categories.of(task, label_set["labels"], harmless),
        [worker for worker in workers if worker.tasks is None or task.name in worker.tasks],
    )


def _chosen(session: Session, name: str | None) -> tuple[Task, int]:
    tasks = {task.name: (task, version) for task, version in session.execute(_SET_UP)}
    if name in tasks:
        g.grant.check_task(name)
        return tasks[name]
    if g.grant.task is None and len(tasks) > 1:
        raise Refusal(
            "Several tasks are set up, and neither the request nor its token names one. "
            "Make a token with `secondlook token add NAME --task TASK`."
        )
    if found := tasks.get(g.grant.task) if g.grant.task else next(iter(tasks.values()), None):
        return found
    raise Refusal("No model is set up for this token's task. Run `secondlook setup`.")


def _label_set(session: Session, task: Task, version: int) -> dict[str, Any]:
    """It is read once for each version, since a setup may also hold a large calibrator."""
    known = current_app.extensions.setdefault("label sets", {})
    if (task.id, version) not in known:
        known[task.id, version] = setups.content_of(session, task.name)["label_set"]
    return known[task.id, version]
