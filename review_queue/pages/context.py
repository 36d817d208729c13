"""What a view needs from the application and the request."""

from datetime import timedelta
from typing import NamedTuple, TypeVar

from flask import abort, current_app, g, redirect, request, url_for
from sqlalchemy.orm import Session
from werkzeug import Response

from review_queue.db.engine import Database
from review_queue.db.models import Base, Task

LARGEST_ID = 2**63 - 1
Record = TypeVar("Record", bound=Base)


class Account(NamedTuple):
    """What a request knows of a user. It needs no session, so it outlives a rollback."""

    id: int
    name: str
    role: str
    hide_text: bool


def database() -> Database:
    return current_app.config["DATABASE"]


def lease() -> timedelta:
    return current_app.config["LEASE"]


def current_user() -> Account:
    return g.user


def int_parameter(name: str) -> int | None:
    """A whole number from the query string or the form."""
    value = request.values.get(name, "")
    if not value:
        return None
    if not (value.isascii() and value.isdigit() and len(value) < 19):
        abort(400, f"“{name}” must be a whole number.")
    return int(value)


def get_or_404(session: Session, table: type[Record], key: int) -> Record:
    return session.get(table, key) or abort(404)


def chosen_task(session: Session) -> Task | None:
    task_id = int_parameter("task")
    return None if task_id is None else get_or_404(session, Task, task_id)


def see_other(endpoint: str, **values: object) -> Response:
    return redirect(url_for(endpoint, **values), 303)  # type: ignore[arg-type]


def link(endpoint: str, token: str) -> str:
    """A one-time link, as it is reached from outside."""
    origin = current_app.config["ORIGIN"] or request.host_url.rstrip("/")
    return origin + url_for(endpoint, token=token)
