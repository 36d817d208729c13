"""`/metrics`, for Prometheus. All but the time of requests is read from the database at each
scrape, so every web process gives the same figures."""

import time
from collections.abc import Iterable, Iterator
from typing import Any

from flask import Blueprint, g, request
from prometheus_client import CollectorRegistry, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from sqlalchemy import func, select
from sqlalchemy.orm import Session
from werkzeug import Response

from review_queue.api.parameters import takes
from review_queue.calibrators.history import progress_of
from review_queue.contract.progress import Progress
from review_queue.db.models import IS_OPEN, NEEDS_RULING, Item, Learning, Task
from review_queue.live.status import live_status
from review_queue.pages.context import database
from review_queue.pages.roles import allow
from review_queue.tasks import settings

pages = Blueprint("metrics", __name__)

_REQUESTS = Histogram(
    "secondlook_request_seconds",
    "The time that this process took over a request to the API.",
    ("route", "status"),
    buckets=(0.01, 0.025, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 5, 20, 60),
    registry=None,
)
GAUGES = {
    "problems": "Sentences in the list of problems that health gives.",
    "workers": "Workers that are alive and take the task's texts.",
    "unscored_texts": "Posted texts that wait for a model.",
    "unscored_limit": "The number of unscored texts at which posts are refused.",
    "oldest_unscored_seconds": "For how long the oldest unscored text has waited.",
    "set_aside_texts": "Posted texts that could not be stored.",
    "waiting_items": "Items that are open, or that a lead must rule on.",
    "time_to_verdict_seconds": "From a post to its final labels, over the latest 1,000 texts.",
    "no_person_ratio": "The share of all texts that were accepted and that nobody saw.",
    "limit_ratio": "The share that a limit allows.",
    "bound_ratio": "The proven upper bound on the share that a limit is about; 1 without a proof.",
    "learned_timestamp_seconds": "When `learn` last finished.",
    "webhook_unsent_messages": "Messages that a webhook has yet to send.",
    "webhook_oldest_unsent_seconds": "For how long the oldest of them has waited.",
    "webhook_failing": "1 if a webhook's latest attempt at some message failed, or it is stopped.",
}
Sample = tuple[str, dict[str, str], float | None]


def start_clock() -> None:
    g.started = time.perf_counter()


def observe(response: Response) -> Response:
    """The label is the route's pattern, since an address may hold a key."""
    _REQUESTS.labels(request.url_rule, response.status_code).observe(
        time.perf_counter() - g.started
    )
    return response


@pages.get("/metrics")
@allow("read")
@takes()
def metrics() -> Response:
    with database().read() as session:
        tasks = [x for x in settings.all_tasks(session) if g.grant.task_id in (None, x.id)]
        samples = [*_of_queue(session), *(x for task in tasks for x in _of_task(session, task))]
    registry = CollectorRegistry()
    registry.register(_Gauges(samples))
    registry.register(_REQUESTS)
    return Response(
        generate_latest(registry), content_type="text/plain; version=0.0.4; charset=utf-8"
    )


class _Gauges(Collector):
    def __init__(self, samples: list[Sample]) -> None:
        self._samples = samples

    def collect(self) -> Iterable[Metric]:
        families = {x: GaugeMetricFamily(f"secondlook_{x}", words) for x, words in GAUGES.items()}
        for name, labels, value in self._samples:
            if value is not None:
                printable = {x: y.encode(errors="replace").decode() for x, y in labels.items()}
                families[name].add_sample(families[name].name, printable, float(value))
        return families.values()


def _of_queue(session: Session) -> Iterator[Sample]:
    live = live_status(session, g.grant.task_id) or {"problems": [], "webhooks": []}
    yield "problems", {}, len(live["problems"])
    for webhook in live["webhooks"]:
        labels = {"webhook": str(webhook["id"]), "host": webhook["host"]}
        yield "webhook_unsent_messages", labels, webhook["waiting"]
        yield "webhook_oldest_unsent_seconds", labels, webhook["oldest_seconds"] or 0
        yield "webhook_failing", labels, webhook["failing"]


def _of_task(session: Session, task: Task) -> Iterator[Sample]:
    labels = {"task": task.name}
    for state, condition in (("open", IS_OPEN), ("for a lead", NEEDS_RULING)):
        count = session.scalar(select(func.count()).where(Item.task_id == task.id, condition))
        yield "waiting_items", labels | {"state": state}, count
    learning = session.get(Learning, task.id)
    if progress := learning and progress_of(learning):
        yield from _of_guarantee(progress, labels)
    if (live := live_status(session, task.id)) and live["tasks"]:
        yield from _of_posts(live, labels)


def _of_guarantee(progress: Progress, labels: dict[str, str]) -> Iterator[Sample]:
    yield "no_person_ratio", labels, progress.no_person
    yield "learned_timestamp_seconds", labels, progress.at.timestamp()
    for each in progress.limits:
        limit = each.limit
        kind = "error" if limit.label is None else "let_through" if limit.harmless else "miss"
        of_limit = labels | {"limit": kind, "label": limit.label or ""}
        yield "limit_ratio", of_limit, limit.share
        yield "bound_ratio", of_limit, 1 if each.bound is None else each.bound


def _of_posts(live: dict[str, Any], labels: dict[str, str]) -> Iterator[Sample]:
    (backlog,) = live["tasks"]
    yield "workers", labels, sum(worker["alive"] for worker in live["workers"])
    yield "unscored_texts", labels, backlog["unscored"]
    yield "unscored_limit", labels, backlog["max_backlog"]
    yield "oldest_unscored_seconds", labels, backlog["oldest_seconds"] or 0
    yield "set_aside_texts", labels, backlog["set_aside"]
    for who in ("model", "person"):
        for percentile, name in (("50", "median_seconds"), ("95", "p95_seconds")):
            by = labels | {"decided_by": who, "percentile": percentile}
            yield "time_to_verdict_seconds", by, live["time_to_verdict"][who][name]
