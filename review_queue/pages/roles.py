"""The decorator with which a view states who may use it. `web.access` enforces the rule."""

from collections.abc import Callable
from typing import Literal, TypeVar

from flask.typing import ResponseReturnValue

Rule = Literal["anyone", "moderator", "lead", "token"]
View = TypeVar("View", bound=Callable[..., ResponseReturnValue])


def allow(rule: Rule) -> Callable[[View], View]:
    """State a view's rule. Leads may do all that moderators may."""

    def state(view: View) -> View:
        view.rule = rule  # type: ignore[attr-defined]
        return view

    return state
