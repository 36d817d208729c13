"""The decorator with which a view states who may use it. `web.access` enforces the rule."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal, TypeVar

from flask import g
from flask.typing import ResponseReturnValue
from sqlalchemy.orm import Session

from review_queue.pages.context import database

Rule = Literal["anyone", "moderator", "lead", "token", "post", "read", "enqueue"]
"""A role, or else any API token, or one that was made for this purpose."""
View = TypeVar("View", bound=Callable[..., ResponseReturnValue])


def allow(rule: Rule, *, in_its_transaction: bool = False) -> Callable[[View], View]:
    """State a view's rule. Leads may do all that moderators may.

    A view that must be very quick can have the login checked `in_its_transaction`, which saves
    another. All that it does must then begin with `guarded_write`.
    """

    def state(view: View) -> View:
        view.rule = rule  # type: ignore[attr-defined]
        view.in_its_transaction = in_its_transaction  # type: ignore[attr-defined]
        return view

    return state


@contextmanager
def guarded_write() -> Iterator[Session]:
    """A transaction that first finds the user, and ends the request if they may not do this."""
    with database().write() as session:
        g.pop("admit")(session)
        yield session
