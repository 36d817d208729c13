"""The routes under /api/v1. `openapi.yaml` describes them, and a test compares the two.

What needs pydantic or YAML is imported on first use, so that the site starts quickly.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import resources
from typing import Any, BinaryIO, cast

from flask import Blueprint, current_app, g, request

from review_queue import limits
from review_queue.api import parameters
from review_queue.api.errors import TooManyAtOnce
from review_queue.api.parameters import takes
from review_queue.live import appeals, reports, results
from review_queue.live.status import live_status
from review_queue.pages.context import database, int_parameter
from review_queue.pages.roles import allow
from review_queue.pages.slow_lane import slow_lane
from review_queue.review import leases
from review_queue.verdicts import feed

pages = Blueprint("v1", __name__, url_prefix="/api/v1")

LONGEST_WAIT_SECONDS = 55
"""Proxies commonly give up on a request after a minute."""
_MOST_VERDICTS = 1_000
_SMALL_POST_BYTES = 64 * 1024
"""A post up to this size is stored as quickly as a decision, so it may use a page's thread."""


@contextmanager
def _admission() -> Iterator[bool]:
    """Yields whether the request may wait. A large one is refused where it may not."""
    large = (request.content_length or 0) > _SMALL_POST_BYTES
    with slow_lane(large=large) as admitted:
        if large and not admitted:
            raise TooManyAtOnce
        yield admitted


@pages.post("/texts")
@allow("post")
@takes("wait")
def texts() -> dict[str, Any]:
    from review_queue.live.bodies import read_texts

    wait = min(parameters.seconds("wait"), LONGEST_WAIT_SECONDS)
    request.max_content_length = limits.API_REQUEST_BYTES
    with _admission() as admitted:
        posted = read_texts(request.get_data())
        for text in posted.values():
            g.grant.check_task(text.task)
        return {"items": current_app.config["DISPATCHER"].post(posted, wait if admitted else 0)}


@pages.get("/item")
@allow("read")
@takes("task", "id")
def item() -> dict[str, Any]:
    name = parameters.required("task"), parameters.required("id")
    g.grant.check_task(name[0])
    with database().read() as session:
        found = results.results(session, [name])
    if not found:
        raise appeals.NoSuchItem(*name)
    return found[name]


@pages.post("/appeals")
@allow("post")
@takes()
def appeal() -> dict[str, Any]:
    from review_queue.live.bodies import read_appeal

    posted = read_appeal(request.get_data())
    g.grant.check_task(posted.task)
    with database().write() as session:
        reason = posted.reason.strip()
        return appeals.appeal(session, posted.task, posted.id, reason, posted.version)


@pages.post("/reports")
@allow("post")
@takes()
def report() -> dict[str, Any]:
    from review_queue.live.bodies import read_report

    posted = read_report(request.get_data())
    g.grant.check_task(posted.task)
    with database().write() as session:
        reason = posted.reason.strip()
        return reports.report(session, posted.task, posted.id, reason, posted.reporter)


@pages.post("/predictions")
@allow("enqueue")
@takes()
def enqueue() -> dict[str, Any]:
    from review_queue.intake.storing import store
    from review_queue.live.bodies import read_predictions

    request.max_content_length = limits.API_REQUEST_BYTES
    lines = read_predictions(cast(BinaryIO, request.stream), g.grant.check_task)
    with _admission():
        return store(database(), lines).as_json()


@pages.get("/verdicts")
@allow("read")
@takes("after", "limit")
def verdicts() -> dict[str, Any]:
    cursor = int_parameter("after") or 0
    limit = min(int_parameter("limit") or _MOST_VERDICTS, _MOST_VERDICTS)
    with database().read() as session:
        entries = feed.since(session, cursor, limit + 1, g.grant.task_id)
        newest = feed.newest_cursor(session)
        missed = 0 < cursor < feed.trimmed_to(session, g.grant.task_id)
    page, more = entries[:limit], len(entries) > limit
    # Other tasks' entries are passed too, or each request would read them again.
    cursor = page[-1]["cursor"] if more else max(cursor, newest)
    return {"verdicts": page, "cursor": cursor, "more": more} | ({"missed": True} if missed else {})


@pages.get("/health")
@allow("read")
@takes()
def health() -> dict[str, Any]:
    """A dead worker is no failure here, or a proxy would take away a site that still works."""
    database().check_room()
    with database().read() as session:
        waiting = leases.count_open(session, g.grant.task_id)
        live = live_status(session, g.grant.task_id)
    answer = {"status": "ok", "has_open_items": waiting > 0}
    return answer if live is None else answer | {"live": live}


@pages.get("/openapi.json")
@allow("token")
@takes()
def openapi() -> dict[str, Any]:
    return description() | {"servers": [{"url": request.script_root or "/"}]}


@cache
def description() -> dict[str, Any]:
    import yaml

    return yaml.safe_load(resources.files(__package__).joinpath("openapi.yaml").read_bytes())
