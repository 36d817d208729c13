"""Running batches in turns, so that the host prepares one while the device works on another."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager

import torch

from harness_plugin.backends.hf.planning import Planned
from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.questions import Scored

Steps = Iterator[list[Scored] | None]
"""Yields None whenever the device has been given work, and at last a batch's results."""


def in_turns(
    plan: Iterable[Planned],
    steps_of: Callable[[Planned], Steps],
    running: Callable[[], AbstractContextManager[object]],
    *,
    at_once: int,
) -> Iterator[tuple[Planned, list[Scored]]]:
    """Each step is taken within `running`. When memory runs out, batches go one at a time, and
    one that does not fit alone is halved."""
    waiting = deque(plan)
    started: deque[tuple[Planned, Steps]] = deque()
    while waiting or started:
        if waiting and len(started) < at_once:
            batch = waiting.popleft()
            steps = steps_of(batch)
        else:
            batch, steps = started.popleft()
        try:
            with running():
                results = next(steps)
        except torch.OutOfMemoryError:
            if not started and len(batch.jobs) == 1:
                raise SecondlookError(
                    "One document does not fit the device's memory. Lower max_length or "
                    "distractors, or use a smaller dtype."
                ) from None
            waiting.extendleft([batch] if started else reversed(batch.halves()))
            at_once = 1
            continue
        if results is None:
            started.append((batch, steps))
        else:
            del steps  # It holds the batch's keys and values.
            yield batch, results
