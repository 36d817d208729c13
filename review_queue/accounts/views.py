"""Logging in and out, one-time links, and one's own settings."""

import re

from flask import Blueprint, abort, flash, g, redirect, render_template, request, session
from flask.typing import ResponseReturnValue

from review_queue.accounts import logins, users
from review_queue.db.engine import Lock, lock
from review_queue.db.models import User
from review_queue.errors import QueueError
from review_queue.pages import unsent
from review_queue.pages.context import Account, current_user, database, see_other
from review_queue.pages.roles import allow
from review_queue.review import drafts, leases, tickets

pages = Blueprint("auth", __name__)

_USED_UP = "This link has been used, or has expired."
_LOCAL_PATH = re.compile(r"/(?![/\\])[!-\[\]-~]*")


@pages.route("/login", methods=["GET", "POST"])
@allow("anyone")
def login() -> ResponseReturnValue:
    if request.method != "POST":
        with database().read() as reading:
            return render_template("login.html", no_lead=not users.has_lead(reading))
    form = unsent.carried()
    try:
        user = _authenticate(request.form.get("name", ""), request.form.get("password", ""))
    except logins.TooManyAttempts as error:
        return render_template("login.html", unsent=form, problem=error.message), 429
    if user is None:
        problem = "That name and password do not match."
        return render_template("login.html", unsent=form, problem=problem), 401
    _log_in(user)
    if form and _is_own(form, user):
        return unsent.offer(form, "You are logged in again.")
    target = request.args.get("next", "")
    if _LOCAL_PATH.fullmatch(target) and target.startswith(f"{request.script_root}/"):
        return redirect(target, 303)
    return see_other("review.next_item")


@pages.post("/logout")
@allow("moderator")
def logout() -> ResponseReturnValue:
    with database().write() as writing:
        users.delete_token(writing, session["login"])
        leases.release(writing, current_user().id)
        drafts.discard_all(writing, current_user().id)
    session.clear()
    return see_other("auth.login")


@pages.route("/setup/<token>", methods=["GET", "POST"])
@allow("anyone")
def setup(token: str) -> ResponseReturnValue:
    with database().read() as reading:
        if not users.is_live_setup_token(reading, token):
            abort(404, f"{_USED_UP} Until there is a lead, `secondlook serve` prints a new one.")
    if request.method != "POST":
        return render_template("password.html")
    try:
        password_hash = _new_password()
        with database().write() as writing:
            lock(writing, Lock.ACCOUNTS)
            if not users.is_live_setup_token(writing, token):
                abort(404, _USED_UP)
            user = users.add(writing, request.form.get("name", ""), "lead", password_hash)
            users.delete_token(writing, token)
    except QueueError as error:
        return render_template("password.html", problem=error.message), 400
    _log_in(user)
    return see_other("review.next_item")


@pages.route("/invitation/<token>", methods=["GET", "POST"])
@allow("anyone")
def invitation(token: str) -> ResponseReturnValue:
    with database().read() as reading:
        invited = users.token_owner(reading, "invitation", token)
    if invited is None:
        abort(404, f"{_USED_UP} Log in if you chose a password with it, or ask a lead for another.")
    if request.method != "POST":
        return render_template("password.html", invited=invited)
    try:
        password_hash = _new_password()
    except QueueError as error:
        return render_template("password.html", invited=invited, problem=error.message), 400
    with database().write() as writing:
        lock(writing, Lock.ACCOUNTS)
        invited = users.token_owner(writing, "invitation", token) or abort(404, _USED_UP)
        user = writing.get_one(User, invited.id)
        users.set_password(writing, user, password_hash)
    _log_in(user)
    return see_other("review.next_item")


@pages.route("/settings", methods=["GET", "POST"])
@allow("moderator")
def settings() -> ResponseReturnValue:
    if request.method != "POST":
        return render_template("settings.html")
    with database().write() as writing:
        writing.get_one(User, current_user().id).hide_text = "hide_text" in request.form
    flash("Saved.")
    return see_other("auth.settings")


@pages.post("/settings/password")
@allow("moderator")
def change_password() -> ResponseReturnValue:
    try:
        password_hash = _new_password()
        if not _authenticate(current_user().name, request.form.get("current", "")):
            raise QueueError("That is not your current password.")
    except QueueError as error:
        return render_template("settings.html", problem=error.message), 400
    with database().write() as writing:
        user = writing.get_one(User, current_user().id)
        users.set_password(writing, user, password_hash)
    _log_in(user)
    flash("Your password is changed, and your other logins have ended.")
    return see_other("auth.settings")


def _is_own(form: unsent.Form, user: User) -> bool:
    """Work that was left at the login page is not for whoever sits down there next."""
    if signed := form.get("ticket"):
        return tickets.own(signed, user.id) is not None
    return user.role == "lead"


def _authenticate(name: str, password: str) -> User | None:
    return logins.authenticate(database(), name, password, request.remote_addr or "")


def _new_password() -> str:
    password = request.form.get("password", "")
    if password != request.form.get("again", ""):
        raise QueueError("The two passwords differ.")
    return users.hash_password(password)


def _log_in(user: User) -> None:
    with database().write() as writing:
        token = users.issue_token(writing, "login", user)
    session.clear()
    g.pop("csrf_token", None)
    session["login"] = token
    g.user = Account(user.id, user.name, user.role, user.hide_text)
