"""Whether live moderation is working: the figures that health and the dashboard give."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import ColumnElement, exists, func, or_, select
from sqlalchemy.orm import Session

from review_queue.calibrators.standing import standing_of
from review_queue.db.columns import now
from review_queue.db.models import (
    DECIDED_BY,
    Appeal,
    Arrival,
    Item,
    Receipt,
    Setup,
    Task,
    Webhook,
    Worker,
)
from review_queue.errors import quoted
from review_queue.live.appeals import appeal_figures
from review_queue.live.receiving import IS_SET_ASIDE
from review_queue.webhooks.receivers import delivery_figures
from review_queue.wording import counted, duration

LATEST_TEXTS = 1_000
"""The time to a verdict is measured on this many texts, so that it shows the present."""
LATE_SECONDS = 300
"""A text or a webhook that has waited this long is worth a lead's attention."""

_START = "Start one with `secondlook work`."
_EXPIRES = Task.keep_hours.is_not(None)
_IN_USE = select(
    or_(
        exists().where(_EXPIRES),
        *(exists().select_from(x) for x in (Setup, Worker, Webhook, Appeal)),
    )
)


def live_status(session: Session, task_id: int | None = None) -> dict[str, Any] | None:
    """The figures of one task or of all, as JSON; None in a queue that has nothing live."""
    if not session.scalar(_IN_USE):
        return None
    moment = now()
    name = None if task_id is None else session.get_one(Task, task_id).name
    workers = [
        worker
        for worker in session.scalars(select(Worker).order_by(Worker.seen_at.desc()))
        if name is None or _takes(worker, name)
    ]
    alive = [worker for worker in workers if worker.alive_until > moment]
    tasks, webhooks = _backlogs(session, task_id), delivery_figures(session, task_id)
    anyone_sends = session.scalar(select(exists().where(Worker.alive_until > moment)))
    problems = [
        *_scoring_problems(tasks, alive),
        *_retention_problems(session, name, alive),
        *(_set_aside_problem(session, task) for task in tasks if task["set_aside"]),
        *(text for worker in alive for task, text in worker.problems if name in (None, task)),
        *_stopped_tasks(session, [task["task"] for task in tasks]),
        *_webhook_problems(webhooks, anyone_sends=bool(anyone_sends)),
    ]
    return {
        "problems": list(dict.fromkeys(problems)),
        "worker_alive": bool(alive),
        "workers": [
            {
                "name": worker.name,
                "alive": worker in alive,
                "tasks": worker.tasks,
                "seen_seconds_ago": round(max(0.0, (moment - worker.seen_at).total_seconds()), 1),
            }
            # Each restart leaves a dead worker behind, which matters only if none is alive.
            for worker in alive or workers[:1]
        ],
        "unscored": sum(task["unscored"] for task in tasks),
        "tasks": tasks,
        "time_to_verdict": _time_to_verdict(session, task_id),
        "failing_webhooks": sum(webhook["failing"] for webhook in webhooks),
        "webhooks": webhooks,
        "appeals": appeal_figures(session, task_id),
    }


def _takes(worker: Worker, task: str) -> bool:
    return worker.tasks is None or task in worker.tasks


def _backlogs(session: Session, task_id: int | None) -> list[dict[str, Any]]:
    def figure(value: ColumnElement[Any], which: ColumnElement[bool]) -> ColumnElement[Any]:
        of_task = select(value).where(Arrival.task_id == Setup.task_id, which)
        return of_task.correlate(Setup).scalar_subquery()

    query = (
        select(
            Task.name,
            Setup.max_backlog,
            figure(func.count(), ~IS_SET_ASIDE),
            figure(func.min(Arrival.received_at), ~IS_SET_ASIDE),
            figure(func.count(), IS_SET_ASIDE),
        )
        .join(Setup, Setup.task_id == Task.id)
        .order_by(Task.name)
    )
    if task_id is not None:
        query = query.where(Task.id == task_id)
    return [
        {
            "task": name,
            "unscored": count,
            "set_aside": aside,
            "max_backlog": limit,
            "oldest_seconds": oldest and round(max(0.0, (now() - oldest).total_seconds()), 1),
        }
        for name, limit, count, oldest, aside in session.execute(query)
    ]


def _scoring_problems(tasks: list[dict[str, Any]], alive: Sequence[Worker]) -> Iterator[str]:
    for task in (task for task in tasks if task["unscored"]):
        name, texts = quoted(task["task"]), counted(task["unscored"], "unscored text")
        if not any(_takes(worker, task["task"]) for worker in alive):
            yield f"No worker is running for the task {name}, which has {texts}. " + _START
        elif task["oldest_seconds"] > LATE_SECONDS:
            yield (
                f"The task {name} has {texts}, and the oldest has waited "
                f"{duration(task['oldest_seconds'])}. Check the workers, or start another."
            )
        if task["unscored"] >= task["max_backlog"]:
            yield (
                f"The backlog of the task {name} is full, with {texts}. New texts are refused "
                "until it shrinks, and the platform is told to send them again."
            )


def _retention_problems(
    session: Session, name: str | None, alive: Sequence[Worker]
) -> Iterator[str]:
    for task in session.scalars(select(Task.name).where(_EXPIRES).order_by(Task.name)):
        if name in (None, task) and not any(_takes(worker, task) for worker in alive):
            yield f"No worker runs to erase the old texts of the task {quoted(task)}. {_START}"


def _set_aside_problem(session: Session, task: dict[str, Any]) -> str:
    aside = select(Arrival.key, Arrival.failure).join(Task).where(Task.name == task["task"])
    key, failure = session.execute(aside.where(IS_SET_ASIDE).order_by(Arrival.id).limit(1)).one()
    return (
        f"The task {quoted(task['task'])} has set aside {counted(task['set_aside'], 'text')} that "
        f"could not be stored. The first has the id {quoted(key)}: "
        f"{failure or 'the worker stopped on it'}. Edit or purge each, or try them again with "
        "`secondlook setup --task NAME`."
    )


def _stopped_tasks(session: Session, names: list[str]) -> Iterator[str]:
    for task in session.scalars(select(Task).where(Task.name.in_(names)).order_by(Task.name)).all():
        if problem := standing_of(session, task).stopped():
            yield problem


def _webhook_problems(webhooks: list[dict[str, Any]], *, anyone_sends: bool) -> Iterator[str]:
    for webhook in (webhook for webhook in webhooks if webhook["waiting"] or webhook["stopped"]):
        name = f"Webhook {webhook['id']} ({webhook['host']})"
        waiting = f"{counted(webhook['waiting'], 'message')} to send"
        if webhook["stopped"]:
            yield (
                f"{name} is stopped, because its receiver answered 410 Gone. Remove it, or run "
                f"`secondlook webhook resume {webhook['id']}`."
            )
        elif not anyone_sends:
            yield f"{name} has {waiting}, and no worker is running. " + _START
        elif webhook["failing"]:
            yield f"{name} is failing: {webhook['error']}. It has {waiting}, and is tried again."
        elif webhook["oldest_seconds"] > LATE_SECONDS:
            yield f"{name} is {duration(webhook['oldest_seconds'])} behind, with {waiting}."


def _time_to_verdict(session: Session, task_id: int | None) -> dict[str, Any]:
    """From a text's arrival to its final labels. An item that was reopened is left out, since the
    time until its appeal says nothing about the team's speed."""
    latest = select(Receipt).order_by(Receipt.received_at.desc()).limit(LATEST_TEXTS)
    if task_id is not None:
        latest = latest.where(Receipt.task_id == task_id)
    receipt = latest.subquery().c
    rows = session.execute(
        select(Item.state, Item.changed_at, receipt.received_at)
        .where(Item.id == receipt.item_id)
        .where(Item.round == receipt.round)
    ).all()
    seconds: dict[str, list[float]] = {who: [] for who in DECIDED_BY.values()}
    for state, changed_at, received_at in rows:
        if state in DECIDED_BY:
            seconds[DECIDED_BY[state]].append(max(0.0, (changed_at - received_at).total_seconds()))
    waiting = sum(row.state in ("open", "disputed") for row in rows)
    return {"texts": len(rows), "waiting": waiting} | {
        who: {
            "count": len(times),
            "median_seconds": _percentile(times, 0.5),
            "p95_seconds": _percentile(times, 0.95),
        }
        for who, times in seconds.items()
    }


def _percentile(values: list[float], share: float) -> float | None:
    """By nearest rank, so that it is a time that some text really took."""
    return round(sorted(values)[math.ceil(share * len(values)) - 1], 3) if values else None
