"""What a request that fails is told: a page for people, JSON for the API."""

import logging
from contextlib import suppress

from flask import Flask, g, make_response, render_template, request
from sqlalchemy.exc import InterfaceError, OperationalError, SQLAlchemyError, TimeoutError
from werkzeug import Response
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge

from review_queue import limits
from review_queue.api.errors import status_of
from review_queue.api.routes import error_body
from review_queue.errors import Busy, QueueError
from review_queue.pages import forms, unsent
from review_queue.web import access

_log = logging.getLogger(__name__)

_RETRY_SECONDS = {429: "10", 503: "2"}


def install(app: Flask) -> None:
    app.register_error_handler(HTTPException, _refused)
    app.register_error_handler(QueueError, _declined)
    app.register_error_handler(Busy, _busy)
    app.register_error_handler(forms.Question, _ask)
    for failure in (OperationalError, InterfaceError, TimeoutError):
        app.register_error_handler(failure, _database_failed)


def _refused(error: HTTPException) -> Response:
    message = error.description or error.name
    if isinstance(error, RequestEntityTooLarge):
        megabytes = (request.max_content_length or 0) // limits.MEGABYTE
        response = _answer(413, f"The request is larger than {megabytes} MB.", with_form=False)
    else:
        response = _answer(error.code or 500, message)
    for name, value in error.get_headers():
        if name in ("Allow", "WWW-Authenticate"):
            response.headers[name] = value
    return response


def _declined(error: QueueError) -> Response:
    status = status_of(error) if request.blueprints[-1:] == ["api"] else 400
    response = _answer(status, error.message, cause=error)
    if status in _RETRY_SECONDS:
        response.headers["Retry-After"] = _RETRY_SECONDS[status]
    return response


def _ask(question: forms.Question) -> Response:
    """The status tells a script that nothing has been done yet."""
    page = render_template("question.html", question=question, unsent=unsent.whole_request())
    return make_response(page, 409)


def _busy(error: Busy) -> Response:
    # The transaction that was to find the user never began, but reading still works.
    if "user" not in g:
        with suppress(SQLAlchemyError):
            access.identify()
    return _unavailable(error.message)


def _database_failed(error: Exception) -> Response:
    _log.error("The database failed: %s", getattr(error, "orig", error))
    return _unavailable("The database cannot be reached. Try again shortly.")


def _unavailable(message: str) -> Response:
    form = unsent.in_request()
    response = make_response(unsent.offer(form, message), 503) if form else _answer(503, message)
    response.headers["Retry-After"] = "5"
    return response


def _answer(
    status: int, message: str, *, with_form: bool = True, cause: Exception | None = None
) -> Response:
    if body := error_body(status, message, cause):
        return make_response(body, status)
    form = unsent.in_request() if with_form and g.get("user") else None
    return make_response(
        render_template("error.html", status=status, message=message, unsent=form), status
    )
