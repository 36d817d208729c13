"""Runs `learn` when it is due, in a child process.

Scoring then goes on meanwhile, the memory of a large fit goes back to the system, and a fit that
crashes takes no worker with it.
"""

import logging
import os
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Self

from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.settings import Settings
from harness_plugin.pipeline.queueing.arrivals import LiveQueue
from harness_plugin.pipeline.setups import Setup

_log = logging.getLogger(__name__)

_POLL_SECONDS = 1.0
_SHARE_OF_LOOKING = 0.02
"""Of the time. Finding out whether `learn` is due takes longer in a large queue."""
_AFTER_FAILURE_SECONDS = 60.0
_NICENESS = 10
"""Requests wait for scoring, and none for `learn`."""
_CHILD = f"from {__name__} import run_in_child; run_in_child()"


class Learner:
    """A thread that watches the tasks. The worker keeps `setups` up to date."""

    def __init__(self, queue: LiveQueue, setups: Mapping[str, Setup]) -> None:
        self._queue, self._setups = queue, setups
        self._not_before: dict[str, float] = {}
        self._child: subprocess.Popen[str] | None = None
        self._ending = threading.Event()
        self._thread = threading.Thread(target=self._run, name="learner", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ending.set()
        if self._child:
            self._child.terminate()  # The next run takes up what this one leaves.
        self._thread.join(_POLL_SECONDS)

    def _run(self) -> None:
        while not self._ending.is_set():
            # A task that only has a calibrator file keeps it until someone asks for `learn`.
            setups = dict(self._setups)
            own = [name for name, setup in setups.items() if setup.calibrator is None]
            for task in dict.fromkeys([*own, *self._queue.learning_tasks()]):
                if not self._ending.is_set() and time.monotonic() >= self._not_before.get(task, 0):
                    self._look_at(task, setups.get(task))
            self._ending.wait(_POLL_SECONDS)

    def _look_at(self, task: str, setup: Setup | None) -> None:
        queue, lock, started = self._queue, f"learn {task}", time.monotonic()
        try:
            if not (queue.learning_is_due(task) and queue.acquire_lock(lock)):
                self._not_before[task] = started + (time.monotonic() - started) / _SHARE_OF_LOOKING
                return
            try:
                if queue.learning_is_due(task):  # Another worker may just have finished.
                    self._learn(task, setup)
            finally:
                queue.release_lock(lock)
        except Exception as error:
            if not self._ending.is_set():
                queue.report(task, "learning", f"`learn` failed for the task {task!r}. {error}")
            pause = _AFTER_FAILURE_SECONDS
        else:
            queue.report(task, "learning", None)
            pause = time.monotonic() - started  # So learning takes half of one core at most.
        self._not_before[task] = time.monotonic() + pause

    def _learn(self, task: str, setup: Setup | None) -> None:
        self._child = child = subprocess.Popen(
            [sys.executable, "-P", "-c", _CHILD, task, *self._review_rate(task, setup)],
            # Other users can read a process's arguments, but not its environment.
            env=os.environ | {"SECONDLOOK_DB": self._queue.secret_url, "PYTHONUTF8": "1"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
        )
        with suppress(AttributeError, OSError):  # Windows has no such call.
            os.setpriority(os.PRIO_PROCESS, child.pid, _NICENESS)
        said, complaint = child.communicate()
        if child.returncode:
            last = complaint.strip().rpartition("\n")[2]
            raise SecondlookError(last or f"It ended with status {child.returncode}.")
        _log.info("Learned for the task %r. %s", task, " ".join(said.split()))

    def _review_rate(self, task: str, setup: Setup | None) -> list[str]:
        """Only for the first run, since `learn` remembers it and a lead may change it there."""
        given = setup and "review_rate" in setup.arguments
        if setup and given and not self._queue.current_calibrator(task, None):
            return [str(Settings.take(setup.arguments)[0].review_rate)]
        return []


def run_in_child() -> None:
    from harness_plugin.learning.job import Overtaken, learn_task

    task, *rate = sys.argv[1:]
    try:
        outcome = learn_task(None, task, attempts=1, review_rate=float(rate[0]) if rate else None)
    except Overtaken:
        return  # The other run does the work.
    except SecondlookError as error:
        sys.exit(" ".join(error.message.split()))
    sys.stdout.write("\n".join(outcome.sentences))
