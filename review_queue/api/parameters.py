"""The query parameters that each route takes. Another is never ignored in silence."""

import math
from collections.abc import Callable
from functools import wraps
from typing import Any

from flask import abort, request
from flask.typing import ResponseReturnValue

from review_queue.errors import quoted

View = Callable[[], Any]


def takes(*names: str, released: bool = False) -> Callable[[View], View]:
    """Refuse a request that has any other parameter, or one of these twice.

    A route of release 0.1 ignored them, and programs may rely on that. So it still answers, and
    adds a `warning` to its answer.
    """

    def decorate(view: View) -> View:
        @wraps(view)
        def checked() -> ResponseReturnValue:
            fault = _fault(names)
            if fault and not released:
                abort(400, fault)
            answer = view()
            return answer | {"warning": fault} if fault else answer

        checked.parameters = names  # type: ignore[attr-defined]
        return checked

    return decorate


def _fault(names: tuple[str, ...]) -> str | None:
    for name, values in request.args.lists():
        if name not in names:
            known = " and ".join(map(quoted, names)) or "none"
            return f"This route has no parameter {quoted(name)}. It takes {known}."
        if len(values) > 1:
            return f"The parameter {quoted(name)} is given more than once."
    return None


def required(name: str) -> str:
    return request.args.get(name) or abort(400, f"The parameter {quoted(name)} is missing.")


def seconds(name: str) -> float:
    try:
        value = float(request.args.get(name, 0))
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        abort(400, f"The parameter {quoted(name)} must be a number of seconds, 0 or more.")
    return value
