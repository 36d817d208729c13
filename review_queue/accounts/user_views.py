"""The lead's page for accounts and API tokens.

A link or token is shown after a redirect, yet is stored nowhere: it is worked out from the lead's
login, of which the database has only a digest, and from the form that asked for it. So the same
form always gives the same secret, and neither a reload nor a double click makes a second one.
"""

import base64
import hmac
import secrets

from flask import Blueprint, abort, flash, render_template, request, url_for
from flask import session as cookie
from flask.typing import ResponseReturnValue
from sqlalchemy.orm import Session

from review_queue import limits
from review_queue.accounts import api_tokens, users
from review_queue.db.engine import Lock, lock
from review_queue.db.models import ROLES, ApiToken, User
from review_queue.errors import Busy, QueueError
from review_queue.pages import forms
from review_queue.pages.context import (
    chosen_task,
    current_user,
    database,
    get_or_404,
    link,
    see_other,
)
from review_queue.pages.roles import allow
from review_queue.tasks import settings

pages = Blueprint("users", __name__)


class _Stale(QueueError):
    """The account has changed since the form was made."""


@pages.get("/users")
@allow("lead")
def index(problem: str | None = None) -> str:
    with database().read() as session:
        everyone, invitations = users.all_users(session), users.live_invitations(session)
        return render_template(
            "users.html",
            users=everyone,
            versions={x.id: forms.version(_account(x, invitations)) for x in everyone},
            tokens=api_tokens.live(session),
            tasks=settings.all_tasks(session),
            purposes=api_tokens.PURPOSES,
            ticked=request.form.getlist("can") or api_tokens.USUAL,
            nonce=secrets.token_urlsafe(12),
            made=_made(session, request.args["made"]) if "made" in request.args else None,
            problem=problem,
        )


@pages.errorhandler(QueueError)
def _refused(error: QueueError) -> ResponseReturnValue:
    status = 503 if isinstance(error, Busy) else 409 if isinstance(error, _Stale) else 400
    return index(error.message), status


@pages.post("/users")
@allow("lead")
def add() -> ResponseReturnValue:
    receipt = _receipt()
    with database().write() as session:
        lock(session, Lock.ACCOUNTS)
        if not users.token_owner(session, "invitation", _secret(receipt)):
            user = users.add(session, request.form.get("name", ""), request.form.get("role", ""))
            users.invite(session, user, current_user().id, _secret(receipt))
    return see_other("users.index", made=receipt)


@pages.post("/users/<id:user_id>")
@allow("lead")
def change(user_id: int) -> ResponseReturnValue:
    action = request.form.get("action", "")
    if action not in (*ROLES, "disable", "enable", "invitation"):
        abort(400, "That is not something that can be done to an account.")
    with database().write() as session:
        if action == "disable":
            lock(session, Lock.BULK)  # appeals may have to go to a lead
        lock(session, Lock.ACCOUNTS)
        user = get_or_404(session, User, user_id)
        if action == "invitation":
            return see_other("users.index", made=_invite(session, user))
        if action not in (user.role, "disable" if user.disabled else "enable"):
            _require_current(session, user)
            _change_access(session, user, action)
    flash(f"{user.name} is disabled." if user.disabled else f"{user.name} is a {user.role}.")
    gave_up_the_page = user.id == current_user().id and (user.disabled or user.role != "lead")
    return see_other("review.next_item" if gave_up_the_page else "users.index")


@pages.post("/tokens")
@allow("lead")
def add_token() -> ResponseReturnValue:
    receipt = _receipt()
    with database().write() as session:
        lock(session, Lock.ACCOUNTS)
        if not api_tokens.with_secret(session, _secret(receipt)):
            name = request.form.get("token_name", "")
            maker = session.get_one(User, current_user().id)
            can, task = request.form.getlist("can"), chosen_task(session)
            api_tokens.add(session, name, can=can, task=task, maker=maker, secret=_secret(receipt))
    return see_other("users.index", made=receipt)


@pages.post("/tokens/<id:token_id>/revoke")
@allow("lead")
def revoke_token(token_id: int) -> ResponseReturnValue:
    with database().write() as session:
        token = get_or_404(session, ApiToken, token_id)
        if not token.revoked_at:
            _ask(
                f"Revoke the token “{token.name}”?",
                ["Whatever uses it is refused from its next request on. This cannot be undone."],
                yes="Revoke it",
            )
        api_tokens.revoke(token)
    flash(f"The token “{token.name}” is revoked.")
    return see_other("users.index")


def _change_access(session: Session, user: User, action: str) -> None:
    """The change comes before the question, so that nobody is asked about what is not allowed."""
    if action in ROLES:
        users.set_role(session, user, action)
    else:
        users.set_disabled(session, user, disabled=action == "disable")
    links = "Password links that they have made for others stop working."
    if action == "lead":
        gain = "They can then overrule any verdict, and manage tasks, people and API tokens."
        _ask(f"Make {user.name} a lead?", [gain], yes="Make lead")
    elif action == "moderator":
        loss = "They can still review, but can no longer rule or manage tasks and people."
        consequences = [loss, links, *api_tokens.outliving(session, user)]
        _ask(f"Make {user.name} a moderator?", consequences, yes="Make moderator")
    elif action == "disable":
        consequences = [
            "They are logged out at once, and their password link and drafts end. "
            "Their decisions stay.",
            *([links] if user.role == "lead" else []),
            *api_tokens.outliving(session, user),
            *settings.shortages(session),
        ]
        _ask(f"Disable {user.name}?", consequences, yes="Disable")


def _invite(session: Session, user: User) -> str:
    receipt = _receipt()
    if users.token_owner(session, "invitation", _secret(receipt)):
        return receipt
    _require_current(session, user)
    had_link, had_password = user.id in users.live_invitations(session), user.password_hash
    users.invite(session, user, current_user().id, _secret(receipt))
    if had_password:
        _ask(
            f"Reset the password of {user.name}?",
            ["Their password and their logins end at once. They choose a new one by a link."],
            yes="Make a link",
        )
    elif had_link:
        _ask(
            f"Replace the password link of {user.name}?",
            ["The link that was made earlier stops working, even if it has been sent to them."],
            yes="Make a new link",
        )
    return receipt


def _account(user: User, invitations: dict[int | None, bytes]) -> dict[str, object]:
    return {
        "role": user.role,
        "status": user.disabled,
        "password": user.password_hash,
        "password link": invitations.get(user.id),
    }


def _require_current(session: Session, user: User) -> None:
    changes = forms.changed(_account(user, users.live_invitations(session)))
    if changes and "version" in request.form:
        raise _Stale(
            f"The {' and '.join(changes)} of {user.name} changed after that page was opened, so "
            "nothing was done. This is how things stand now."
        )


def _ask(title: str, consequences: list[str], *, yes: str) -> None:
    back = url_for("users.index")
    forms.Question(about=yes, title=title, consequences=consequences, yes=yes, back=back).ask()


def _receipt() -> str:
    """Names this form and what it asks for. It is no secret."""
    nonce = request.form.get("nonce") or secrets.token_hex()
    asked = [request.form.get(name) for name in ("name", "role", "token_name")]
    return forms.fingerprint([request.path, nonce, asked])


def _secret(receipt: str) -> str:
    digest = hmac.digest(cookie["login"].encode(), users.digest(receipt), "sha256")
    return base64.urlsafe_b64encode(digest).decode().rstrip("=")


def _made(session: Session, receipt: str) -> tuple[str, str | None]:
    """A sentence about what a form has made, and the secret if it still works."""
    secret = _secret(receipt)
    if user := users.token_owner(session, "invitation", secret):
        advice = (
            f"Send {user.name} this link to choose a password. "
            f"It works once, within {limits.INVITATION.days} days."
        )
        return advice, link("auth.invitation", secret)
    token = api_tokens.with_secret(session, secret)
    if token and not token.revoked_at:
        return f"Copy the token “{token.name}” now. It is shown only on this page.", secret
    return "That link or token is used, replaced or revoked, or was made in another login.", None
