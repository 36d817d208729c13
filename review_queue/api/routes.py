"""Every route that takes a token, and the form in which each protocol gives an error."""

from typing import Any

from flask import Blueprint, request

from review_queue.api import metrics, moderations, perspective, views
from review_queue.errors import BadLine

pages = Blueprint("api", __name__)
for _part in (views, moderations, perspective, metrics):
    pages.register_blueprint(_part.pages)
pages.before_app_request(metrics.start_clock)
pages.after_request(metrics.observe)


def error_body(status: int, message: str, cause: Exception | None) -> dict[str, Any] | None:
    """None if the request is for a page."""
    for protocol in (moderations, perspective):
        if request.path.startswith(f"{protocol.pages.url_prefix}/"):
            return protocol.error_body(status, message, getattr(cause, "protocol_code", None))
    if request.path.startswith(("/api/", "/metrics")):
        return {"error": message} | ({"line": cause.number} if isinstance(cause, BadLine) else {})
    return None
