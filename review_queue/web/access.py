"""Who may use which route. A route that states no rule is refused to everyone."""

from flask import abort, current_app, g, redirect, request, session, url_for
from flask.typing import ResponseReturnValue
from flask_wtf.csrf import validate_csrf
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Unauthorized
from wtforms import ValidationError

from review_queue.accounts import api_tokens, users
from review_queue.pages import unsent
from review_queue.pages.context import database
from review_queue.pages.roles import Rule
from review_queue.review import adjudication


def rule_of(endpoint: str) -> Rule | None:
    if endpoint == "static":
        return "anyone"
    return getattr(current_app.view_functions[endpoint], "rule", None)


def guard() -> ResponseReturnValue | None:
    """Runs before every view. The user is read afresh, so a change of access holds at once."""
    if request.endpoint == "static":
        return None
    rule = rule_of(request.endpoint) if request.endpoint else "anyone"
    if rule == "token":
        _require_token()
        return None
    _identify()
    if request.endpoint is None:
        return None  # on to the 404 or 405

    posted = request.method == "POST"
    if rule != "anyone" and g.user is None:
        if posted and (form := unsent.in_request()):
            return unsent.ask_to_log_in(form)
        target = None if posted else request.script_root + request.full_path.rstrip("?")
        return redirect(url_for("auth.login", next=target), 303)
    if rule is None or (rule == "lead" and g.user.role != "lead"):
        abort(403, "This page is for leads.")
    if posted:
        try:
            validate_csrf(request.form.get("csrf_token"))
        except ValidationError:
            if form := unsent.in_request():
                if g.user is None:
                    return unsent.ask_to_log_in(form)
                return unsent.offer(form, "This page was opened before your latest login."), 400
            abort(400, "This form has expired. Go back, reload the page and try again.")
    return None


def _identify() -> None:
    g.user = None
    if token := session.get("login"):
        with database().read() as reading:
            g.user = users.token_owner(reading, "login", token)
            if g.user and g.user.role == "lead":
                g.disputed = adjudication.count_disputed(reading)


def _require_token() -> None:
    sent = request.authorization
    if sent and sent.type == "bearer" and sent.token:
        with database().read() as reading:
            g.token = api_tokens.with_secret(reading, sent.token)
        if g.token and not g.token.revoked_at:
            return
    raise Unauthorized(
        "Send a token from `secondlook token add` as: Authorization: Bearer TOKEN.",
        www_authenticate=WWWAuthenticate("bearer"),
    )
