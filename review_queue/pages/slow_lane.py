"""A bound on the API requests that may take long, so that they never hold every thread."""

from collections.abc import Iterator
from contextlib import contextmanager

from flask import current_app


@contextmanager
def slow_lane() -> Iterator[bool]:
    """Take one of the API's threads without waiting. Yields False if all are in use."""
    places = current_app.config["SLOW_LANE"]
    admitted = places.acquire(blocking=False)
    try:
        yield admitted
    finally:
        if admitted:
            places.release()
