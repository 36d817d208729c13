"""The lead's page for accounts."""

from collections.abc import Callable

from flask import Blueprint, abort, flash, render_template, request
from flask.typing import ResponseReturnValue
from sqlalchemy.orm import Session

from review_queue import limits
from review_queue.accounts import users
from review_queue.db.models import User
from review_queue.errors import QueueError
from review_queue.pages.context import database, get_or_404, link, see_other
from review_queue.pages.roles import allow

pages = Blueprint("users", __name__)

_CHANGES: dict[str, Callable[[Session, User], None]] = {
    "lead": lambda session, user: users.set_role(session, user, "lead"),
    "moderator": lambda session, user: users.set_role(session, user, "moderator"),
    "disable": lambda session, user: users.set_disabled(session, user, disabled=True),
    "enable": lambda session, user: users.set_disabled(session, user, disabled=False),
    "revoke": lambda session, user: users.revoke_tokens(session, user, "api"),
}


@pages.get("/users")
@allow("lead")
def index(**context: object) -> str:
    with database().read() as session:
        return render_template(
            "users.html",
            users=users.all_users(session),
            with_tokens=users.api_token_owners(session),
            **context,
        )


@pages.post("/users")
@allow("lead")
def add() -> ResponseReturnValue:
    try:
        with database().write() as session:
            user = users.add(session, request.form.get("name", ""), request.form.get("role", ""))
            token = users.issue_token(session, "invitation", user)
    except QueueError as error:
        return index(problem=error.message), 400
    return _show_secret("invitation", user, token)


@pages.post("/users/<id:user_id>")
@allow("lead")
def change(user_id: int) -> ResponseReturnValue:
    action = request.form.get("action", "")
    if action not in (*_CHANGES, "invitation", "api"):
        abort(400, "That is not something that can be done to an account.")
    try:
        with database().write() as session:
            user = get_or_404(session, User, user_id)
            token = None if action in _CHANGES else users.issue_token(session, action, user)
            if token is None:
                _CHANGES[action](session, user)
    except QueueError as error:
        return index(problem=error.message), 400
    if token:
        return _show_secret(action, user, token)
    flash("Saved.")
    return see_other("users.index")


def _show_secret(kind: str, user: User, token: str) -> str:
    """Answer with the page itself, since a redirect would have to store the secret somewhere."""
    if kind == "api":
        return index(secret=token, secret_title=f"API token of {user.name}. It is shown only once.")
    return index(
        secret=link("auth.invitation", token),
        secret_title=f"Send {user.name} this link to choose a password. "
        f"It works once, within {limits.INVITATION.days} days.",
    )
