"""Spreads work over the cores where it is Python's own, so that threads would not help."""

import os
import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing import parent_process
from threading import Thread
from typing import Any, TypeVar

from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.parallel import cores, one_blas_thread

T = TypeVar("T")
R = TypeVar("R")

_MOST_PROCESSES = 8
"""Each takes memory of its own, and one process must feed them all."""
_work: Callable[[Any], Any]


def in_processes(work: Callable[[T], R], jobs: Iterable[T]) -> Iterator[R]:
    """`work` for each job, in order. Only a few jobs are read ahead, so memory stays flat.
    `work` is sent to each process once, and it, the jobs and the results must suit pickle."""
    if (count := min(cores(), _MOST_PROCESSES)) == 1:
        yield from map(work, jobs)
        return
    running: deque[Future[R]] = deque()
    try:
        with ProcessPoolExecutor(count, initializer=_begin, initargs=(work,)) as processes:
            for job in jobs:
                running.append(processes.submit(_run, job))
                if len(running) > 2 * count:
                    yield running.popleft().result()
            yield from (future.result() for future in running)
    except BrokenProcessPool:
        raise SecondlookError(
            "One of this command's processes was killed, perhaps for lack of memory. Nothing was "
            "changed. Run it again, if need be on fewer cores."
        ) from None


def _begin(work: Callable[[Any], Any]) -> None:
    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers Ctrl+C for all.
    Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """A parent that is killed cannot end its processes, and they would wait for ever."""
    if parent := parent_process():
        parent.join()
        os._exit(1)


def _run(job: object) -> Any:
    with one_blas_thread():
        return _work(job)
