"""The routes under /api/v1."""

from dataclasses import asdict
from typing import BinaryIO, cast

from flask import Blueprint, request
from flask.typing import ResponseReturnValue

from review_queue import limits
from review_queue.errors import BadLine, Conflict
from review_queue.pages.context import database, int_parameter
from review_queue.pages.roles import allow
from review_queue.review import leases
from review_queue.verdicts import feed

pages = Blueprint("api", __name__, url_prefix="/api/v1")

_MOST_VERDICTS = 1_000


@pages.post("/predictions")
@allow("token")
def enqueue() -> ResponseReturnValue:
    # Imported here, so that a site that is never sent predictions does not load pydantic.
    from review_queue.intake.lines import read_lines
    from review_queue.intake.storing import store

    request.max_content_length = limits.API_REQUEST_BYTES
    try:
        result = asdict(store(database(), read_lines(cast(BinaryIO, request.stream))))
    except BadLine as error:
        status = 409 if isinstance(error, Conflict) else 400
        return {"error": error.message, "line": error.number}, status
    del result["serve"]
    return result


@pages.get("/verdicts")
@allow("token")
def verdicts() -> ResponseReturnValue:
    cursor, limit = (
        int_parameter("after") or 0,
        min(int_parameter("limit") or _MOST_VERDICTS, _MOST_VERDICTS),
    )
    with database().read() as session:
        entries = feed.since(session, cursor, limit + 1)
    page = entries[:limit]
    cursor = page[-1]["cursor"] if page else cursor
    return {"verdicts": page, "cursor": cursor, "more": len(entries) > limit}


@pages.get("/health")
@allow("token")
def health() -> ResponseReturnValue:
    with database().read() as session:
        return {"status": "ok", "has_open_items": leases.count_open(session, None) > 0}
