"""The query parameters that each route takes. Another is never ignored in silence."""

import math
from collections.abc import Callable
from functools import wraps
from typing import Any

from flask import abort, request

from review_queue.errors import quoted

View = Callable[[], Any]


def takes(*names: str) -> Callable[[View], View]:
    """Refuse a request that has any other parameter, or one of these twice."""

    def decorate(view: View) -> View:
        @wraps(view)
        def checked() -> Any:
            for name, values in request.args.lists():
                if name not in names:
                    known = " and ".join(map(quoted, names)) or "none"
                    abort(400, f"This route has no parameter {quoted(name)}. It takes {known}.")
                if len(values) > 1:
                    abort(400, f"The parameter {quoted(name)} is given more than once.")
            return view()

        checked.parameters = names  # type: ignore[attr-defined]
        return checked

    return decorate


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
