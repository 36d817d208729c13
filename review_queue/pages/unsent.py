"""Work that could not be saved is shown again, never dropped.

It travels in the page itself, through a login if need be, and is sent only by a further click.
"""

import json
from dataclasses import dataclass

from flask import current_app, render_template, request
from werkzeug.exceptions import HTTPException

# The forms that hold someone's work. Any other is quicker to fill in again.
_ENDPOINTS = {"review.decide", "items.rule", "items.reopen", "tasks.save"}


@dataclass(frozen=True)
class Form:
    path: str
    """The path that it was sent to, without the site's prefix."""
    fields: list[tuple[str, str]]

    def packed(self) -> str:
        return json.dumps([self.path, self.fields])

    def get(self, name: str) -> str:
        return dict(self.fields).get(name, "")

    def getlist(self, name: str) -> list[str]:
        return [value for each, value in self.fields if each == name]


def whole_request() -> Form:
    fields = [field for field in request.form.items(multi=True) if field[0] != "csrf_token"]
    return Form(request.path, fields)


def in_request() -> Form | None:
    """The work in this request, unless another site made it up."""
    if request.method != "POST" or _from_elsewhere():
        return None
    if request.endpoint == "auth.login":
        return carried()
    return whole_request() if request.endpoint in _ENDPOINTS else None


def carried() -> Form | None:
    """The work that a login form has brought along."""
    try:
        path, fields = json.loads(request.form.get("unsent", ""))
        form = Form(str(path), [(str(name), str(value)) for name, value in fields])
        endpoint, values = current_app.url_map.bind("").match(form.path, "POST")
    except (ValueError, TypeError, RecursionError, HTTPException):
        return None
    exact = current_app.url_map.bind("").build(endpoint, values, "POST") == form.path
    return form if endpoint in _ENDPOINTS and exact and not _from_elsewhere() else None


def ask_to_log_in(form: Form) -> tuple[str, int]:
    problem = "Your login has ended. Log in again, and you can save what you just sent."
    return render_template("login.html", unsent=form, problem=problem), 401


def offer(form: Form, reason: str) -> str:
    return render_template("unsent.html", unsent=form, reason=reason)


def is_from_this_site() -> bool:
    """Whether the browser vouches that one of this site's own pages sent the request."""
    if site := request.headers.get("Sec-Fetch-Site"):
        return site == "same-origin"
    return request.headers.get("Origin", "").partition("://")[2] == request.host


def _from_elsewhere() -> bool:
    return request.headers.get("Sec-Fetch-Site", "same-origin") not in ("same-origin", "none")
