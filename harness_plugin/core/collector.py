"""Python's collector of reference cycles, which records that have none only keep busy."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_ALLOCATIONS = 100_000
"""Between collections. With Python's 700, a fifth of the time for a predictions file goes there."""
_COLLECTIONS = 100
"""Before it looks again at what has outlived one. Those are a run's records, which all stay."""


@contextmanager
def seldom_collecting() -> Iterator[None]:
    """Have it run rarely, and look only at what is made from now on. With torch and lm-eval
    loaded, each walk through everything stops the process for half a second."""
    usual = gc.get_threshold()
    gc.freeze()
    gc.set_threshold(_ALLOCATIONS, _COLLECTIONS, usual[2])
    try:
        yield
    finally:
        gc.set_threshold(*usual)
        gc.unfreeze()
