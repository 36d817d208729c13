"""Who may use which route. A route that states no rule is refused to everyone."""

from functools import partial

from flask import abort, current_app, g, make_response, redirect, request, session, url_for
from flask.typing import ResponseReturnValue
from flask_wtf.csrf import validate_csrf
from sqlalchemy.orm import Session
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Unauthorized
from wtforms import ValidationError

from review_queue.accounts import api_tokens, users
from review_queue.pages import unsent
from review_queue.pages.context import database
from review_queue.pages.roles import Rule
from review_queue.review import adjudication


def guard() -> ResponseReturnValue | None:
    """Runs before every view. The user is read afresh, so a change of access holds at once."""
    if request.endpoint == "static":
        return None
    if request.endpoint is None:
        identify()
        return None  # on to the 404 or 405
    view = current_app.view_functions[request.endpoint]
    rule: Rule | None = getattr(view, "rule", None)
    if rule == "token" or rule in api_tokens.PURPOSES:
        g.grant = _grant()
        if rule != "token":
            g.grant.check_purpose(rule)
        return None
    forged = request.method == "POST" and not _has_csrf_token()
    if request.endpoint == "auth.logout" and unsent.is_from_this_site():
        forged = False  # a tab from before the latest login has an older token
    if getattr(view, "in_its_transaction", False):
        g.admit = partial(_admit, rule)
        if "login" in session and not forged:
            return None
    identify()
    return _refusal(rule, forged=forged)


def identify() -> None:
    g.user = None
    if "login" in session:
        with database().read() as reading:
            _find_user(reading)


def _find_user(reading: Session) -> None:
    g.user = users.token_owner(reading, "login", session["login"])
    if g.user and g.user.role == "lead":
        g.disputed = adjudication.count_disputed(reading)


def _admit(rule: Rule | None, writing: Session) -> None:
    _find_user(writing)
    if refusal := _refusal(rule, forged=False):
        abort(make_response(refusal))


def _has_csrf_token() -> bool:
    try:
        validate_csrf(request.form.get("csrf_token"))
    except ValidationError:
        return False
    g.csrf_token = request.form["csrf_token"]  # it serves the next page too, and saves signing one
    return True


def _refusal(rule: Rule | None, *, forged: bool) -> ResponseReturnValue | None:
    if rule != "anyone" and g.user is None:
        if form := unsent.in_request():
            return unsent.ask_to_log_in(form)
        here = request.script_root + request.full_path.rstrip("?")
        return redirect(url_for("auth.login", next=None if request.method == "POST" else here), 303)
    if rule is None or (rule == "lead" and g.user.role != "lead"):
        abort(403, "This page is for leads.")
    if not forged:
        return None
    form = unsent.in_request()
    if form is None:
        abort(400, "This form has expired. Go back, reload the page and try again.")
    if g.user is None:
        return unsent.ask_to_log_in(form)
    return unsent.offer(form, "This page was opened before your latest login."), 400


def _grant() -> api_tokens.Grant:
    sent = request.authorization
    secret = sent.token if sent and sent.type == "bearer" else None
    how = "Authorization: Bearer TOKEN"
    if request.blueprint == "api.perspective":
        secret = request.args.get("key") or request.headers.get("X-Goog-Api-Key") or secret
        how = "?key=TOKEN"
    if secret and (grant := current_app.config["GRANT_OF"](secret)):
        return grant
    raise Unauthorized(
        f"Send a token from `secondlook token add` as: {how}.",
        www_authenticate=WWWAuthenticate("bearer"),
    )
