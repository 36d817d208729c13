"""Spreads arithmetic over the cores, with the same result on any number of them."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")

# With fewer documents the time goes to Python, not numpy, and threads only wait for each other.
_MIN_DOCUMENTS = 1000


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_parallel(work: Callable[[T], R], jobs: Iterable[T], *, documents: int) -> list[R]:
    """`work` for each job, in order. Threads will do, since numpy lets go of Python's lock."""
    with one_blas_thread():
        if documents < _MIN_DOCUMENTS or cores() == 1:
            return list(map(work, jobs))
        # One thread more, so that no core idles while the last of a few jobs runs.
        with ThreadPoolExecutor(cores() + 1) as threads:
            return list(threads.map(work, jobs))


def one_blas_thread() -> AbstractContextManager[Any]:
    """A sum that is split among threads has other last bits, and a solver magnifies them."""
    return _libraries().limit(limits=1, user_api="blas")


@cache
def _libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  It has a BLAS of its own, which is found only once loaded.

    return ThreadpoolController()
