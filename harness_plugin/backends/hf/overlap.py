"""Running batches in turns, so that the host prepares one while the device works on another."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import TypeVar

from harness_plugin.backends.hf import memory
from harness_plugin.backends.hf.planner import Planned

R = TypeVar("R")
Steps = Generator[None, None, R]
"""Yields whenever the device has been given work, and returns a batch's results."""


def in_turns(
    plan: Iterable[Planned],
    steps_of: Callable[[Planned], Steps[R]],
    running: Callable[[], AbstractContextManager[object]],
    *,
    at_once: int,
) -> Iterator[tuple[Planned, R]]:
    """Each step is taken within `running`. When memory runs out, batches go one at a time, and
    one that does not fit alone is halved."""
    waiting = deque(plan)
    started: deque[tuple[Planned, Steps[R]]] = deque()
    while waiting or started:
        if waiting and len(started) < at_once:
            batch = waiting.popleft()
            steps = steps_of(batch)
        else:
            batch, steps = started.popleft()
        try:
            with running():
                next(steps)
        except StopIteration as done:
            results = done.value
        except (RuntimeError, MemoryError) as error:
            if not memory.is_exhausted(error):
                raise
            if not started and len(batch.jobs) == 1:
                raise memory.one_text_is_too_much() from None
            waiting.extendleft([replace(batch, first=None)] if started else batch.halves()[::-1])
            at_once = 1
            continue
        else:
            started.append((batch, steps))
            continue
        yield batch, results
