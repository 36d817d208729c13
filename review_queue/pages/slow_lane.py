"""A bound on the API requests that may take long, so that they never hold every thread."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import BoundedSemaphore

from flask import current_app

_LARGE_AT_ONCE = BoundedSemaphore(8)
"""A large body can take hundreds of megabytes while it is read."""


@contextmanager
def slow_lane(*, large: bool = False) -> Iterator[bool]:
    """Take one of the API's threads without waiting. Yields False if all are in use."""
    with ExitStack() as taken:
        admitted = True
        for places in (current_app.config["SLOW_LANE"], *[_LARGE_AT_ONCE] * large):
            if admitted := admitted and places.acquire(blocking=False):
                taken.callback(places.release)
        yield admitted
