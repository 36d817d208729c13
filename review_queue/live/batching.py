"""Doing the database work of many requests at once."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Generic, TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")
_GROWTH, _MOST_PAUSES = 1.25, 4


class Batcher(Generic[Job, Result]):
    """Jobs that arrive while one step runs share the next, so none waits for company.

    `step` gives each job's result, or the error to raise for it, or None if the job is not done
    and belongs in the next step too. `pause` is the number of seconds before each step. It grows
    while no job ends, since looking would take the processor from a slow model.
    """

    def __init__(
        self, step: Callable[[list[Job]], Sequence[Result | Exception | None]], pause: float = 0.0
    ) -> None:
        self._step, self._pause = step, pause
        self._lock = threading.Lock()
        self._jobs: dict[Future[Result], Job] = {}
        self._running = False

    def __call__(self, job: Job) -> Result:
        future: Future[Result] = Future()
        with self._lock:
            if not self._running:
                threading.Thread(target=self._run, name="batcher", daemon=True).start()
            self._jobs[future], self._running = job, True
        return future.result()

    def _run(self) -> None:
        pause = self._pause
        while True:
            time.sleep(pause)
            with self._lock:
                if not (jobs := self._jobs.copy()):
                    self._running = False
                    return
            try:
                outcomes = self._step(list(jobs.values()))
            except Exception as error:
                outcomes = [error] * len(jobs)
            idle = all(outcome is None for outcome in outcomes)
            pause = min(_GROWTH * pause, _MOST_PAUSES * self._pause) if idle else self._pause
            with self._lock:
                for future, outcome in zip(jobs, outcomes, strict=True):
                    if outcome is None:
                        continue
                    del self._jobs[future]
                    if isinstance(outcome, Exception):
                        future.set_exception(outcome)
                    else:
                        future.set_result(outcome)
