"""The worker's loop: take a batch of one task's texts, score it, store it, and go on."""

import gc
import json
import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Any
from weakref import WeakValueDictionary

from harness_plugin.backends import SERVED, load_backend
from harness_plugin.backends.protocol import Backend
from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.settings import Settings
from harness_plugin.pipeline.queueing.arrivals import (
    Claimed,
    LiveQueue,
    StoredSetup,
    Unstorable,
    check_storable,
)
from harness_plugin.pipeline.setups import Setup
from harness_plugin.worker.learner import Learner
from harness_plugin.worker.scoring import Scorer

_log = logging.getLogger(__name__)

_SHORTEST_IDLE, _LONGEST_IDLE = 0.003, 0.02
"""Seconds between two looks for new texts. Notifications would not pass a connection pooler."""
_REFRESH_SECONDS = 1.0
_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 30.0
_PAUSE_FOR_OTHERS = 4
"""A model that is down waits this many times as long as it took to fail, if others have work."""
_RESCORED_AT_ONCE = 16
"""Few, since a posted text may have to wait for them."""
_TALLY_SECONDS = 60.0


@dataclass
class _Slot:
    """One task in this worker. It has no scorer until its model has loaded and answered."""

    name: str
    stored: StoredSetup
    scorer: Scorer | None = None
    resources: ExitStack = field(default_factory=ExitStack)
    pause: float = 0.0
    retry_at: float = 0.0

    def unload(self) -> None:
        self.scorer = None
        self.resources.close()


def work(
    db: str | None,
    tasks: Sequence[str] | None,
    *,
    batch: int,
    lease: timedelta,
    arguments: Mapping[str, Any],
) -> None:
    """Work until interrupted. What the worker then holds is handed back.

    `arguments` are this worker's own model arguments, which replace those of each setup.
    """
    Settings.take(arguments)  # What can be refused is refused before the worker counts as alive.
    with (
        LiveQueue.open(db, tasks, lease) as queue,
        Worker(queue, batch=batch, arguments=arguments) as worker,
    ):
        _log.info("Working on %s.", queue)
        if not queue.setups():
            _log.info("No model is loaded until a task that is set up gets a text.")
        idle = _LONGEST_IDLE
        while True:
            if worker.step():
                idle = _SHORTEST_IDLE
            else:
                time.sleep(idle)
                idle = min(1.5 * idle, _LONGEST_IDLE)


class Worker:
    def __init__(self, queue: LiveQueue, *, batch: int, arguments: Mapping[str, Any]) -> None:
        self._queue, self._batch, self._arguments = queue, batch, dict(arguments)
        self._slots: dict[str, _Slot] = {}
        self._setups: dict[str, Setup] = {}
        self._backends: WeakValueDictionary[str, Backend] = WeakValueDictionary()
        self._learner = Learner(queue, self._setups)
        self._refresh_at, self._tally_at, self._tally = 0.0, 0.0, 0
        self._rescoring = False

    def __enter__(self) -> "Worker":
        self._learner.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._learner.__exit__()
        for slot in self._slots.values():
            slot.unload()

    def step(self) -> bool:
        """Score one batch of each task that has texts. Returns whether there was any."""
        if refreshes := time.monotonic() >= self._refresh_at:
            self._refresh()
            self._refresh_at = time.monotonic() + _REFRESH_SECONDS
        posted, sealed = self._queue.tasks_with_work()
        turns = [self._answer(x) for x in self._slots.values() if x.stored.task_id in sealed]
        turns += [self._score(x) for x in self._slots.values() if x.stored.task_id in posted]
        if not any(turns) and (refreshes or self._rescoring):
            turns = [self._rescore(slot) for slot in self._slots.values()]
            self._rescoring = any(turns)
        return any(turns)

    def _refresh(self) -> None:
        for name, stored in self._queue.setups().items():
            slot = self._slots.get(name)
            if slot is None or slot.stored.version != stored.version:
                if slot:
                    slot.unload()  # First, since two models may not fit the memory together.
                slot = self._slots[name] = _Slot(name, stored)
            if slot.scorer is None and time.monotonic() >= slot.retry_at:
                self._load(slot)
            if slot.scorer:
                self._check_calibrator(slot, slot.scorer)
        if self._tally and time.monotonic() >= self._tally_at:
            _log.info("Texts scored since the last note: %s.", f"{self._tally:,}")
            self._tally, self._tally_at = 0, time.monotonic() + _TALLY_SECONDS

    def _load(self, slot: _Slot) -> None:
        started = time.monotonic()
        try:
            setup = Setup.read(self._queue.setup_content(slot.name))
            setup = setup.model_copy(update={"arguments": setup.arguments | self._arguments})
            self._setups[slot.name] = setup
            check_storable(setup.label_set)
            backend = self._backend(setup)
            scorer = Scorer(setup, backend, self._queue)
            # Entered once, so that a served model reports its cost at the end and not each batch.
            slot.resources.enter_context(backend.reporting(1, setup.task))
            scorer.try_out()
        except Exception as error:
            self._take_down(slot, error, started)
            return
        slot.scorer, slot.pause = scorer, 0.0
        self._queue.report(slot.name, "the model", None)
        _log.info("Scoring the task %r with %s.", slot.name, setup.model_name)

    def _check_calibrator(self, slot: _Slot, scorer: Scorer) -> None:
        started = time.monotonic()
        try:
            scorer.follow_queue()
        except Exception as error:
            self._take_down(slot, error, started)
        unfit = f"The texts of the task {slot.name!r} are held until `learn` has fitted again."
        problem = scorer.objection and f"{unfit} {scorer.objection}"
        self._queue.report(slot.name, "the calibrator", problem)

    def _backend(self, setup: Setup) -> Backend:
        """Tasks with the same local model share one copy of it."""
        settings, arguments = Settings.take(setup.arguments)
        if setup.model == SERVED:
            # A cache would keep traces of texts on this machine, where no purge may ever run.
            return load_backend(setup.model, settings, arguments | {"cache": "off"})
        loading = settings.model_dump(exclude={"review_rate", "audit_rate"})
        name = json.dumps([setup.model, loading, arguments], sort_keys=True)
        if (backend := self._backends.get(name)) is None:
            gc.collect()  # A model that was unloaded may be held by a cycle.
            backend = self._backends[name] = load_backend(setup.model, settings, arguments)
        return backend

    def _score(self, slot: _Slot) -> bool:
        scorer, queue = slot.scorer, self._queue
        if scorer is None:
            return False
        if not (claimed := queue.claim(slot.stored.task_id, self._batch)):
            return False
        started = time.monotonic()
        try:
            self._tally += queue.finish(scorer.lines(claimed))
        except Exception as error:
            self._after_failure(slot, scorer, error, started)
            return True
        for text in claimed:
            if text.given_up:
                _log.warning("The text %r goes to a person: %s.", text.id, text.given_up)
        return True

    def _answer(self, slot: _Slot) -> bool:
        """Score the task's sealed texts, of which nothing is kept."""
        scorer, started = slot.scorer, time.monotonic()
        if not (scorer and (texts := self._queue.sealed_texts(slot.stored.task_id, self._batch))):
            return False
        try:
            self._queue.answer_sealed(_lines_despite_failures(scorer, texts))
        except Exception as error:
            self._after_failure(slot, scorer, error, started)
        return True

    def _rescore(self, slot: _Slot) -> bool:
        """With nothing else to do, score stored texts again that an earlier prompt had scored."""
        scorer, started, limit = slot.scorer, time.monotonic(), min(self._batch, _RESCORED_AT_ONCE)
        if not (scorer and (texts := self._queue.texts_to_rescore(slot.stored.task_id, limit))):
            return False
        try:
            self._queue.store_rescored(scorer.lines(texts))
        except Exception as error:
            self._after_failure(slot, scorer, error, started)
        return True

    def _after_failure(self, slot: _Slot, scorer: Scorer, error: Exception, started: float) -> None:
        """Find out whether the texts are to blame or the model, by a text that is harmless."""
        self._queue.report(slot.name, "the model", _down(slot, error))
        step = "storing it" if isinstance(error, Unstorable) else "the model"
        failure = f"{step} failed ({_cause(error).rstrip('.')})"
        try:
            scorer.try_out()
        except SecondlookError as outage:
            self._queue.hand_back()
            self._take_down(slot, outage, started)
        except Exception as damage:
            # As after a fault on a GPU, which a text can cause and only a new process mends.
            self._queue.hand_back(failure=failure)
            raise SecondlookError(
                f"The model of the task {slot.name!r} has stopped working: {_cause(damage)} "
                "Start the worker again."
            ) from None
        else:
            self._queue.hand_back(failure=failure)
            self._queue.report(slot.name, "the model", None)

    def _take_down(self, slot: _Slot, error: Exception, started: float) -> None:
        slot.unload()
        self._queue.report(slot.name, "the model", _down(slot, error))
        slot.pause = min(max(2 * slot.pause, _FIRST_PAUSE), _LONGEST_PAUSE)
        lost = time.monotonic() - started if any(x.scorer for x in self._slots.values()) else 0
        slot.retry_at = time.monotonic() + max(slot.pause, _PAUSE_FOR_OTHERS * lost)


def _lines_despite_failures(scorer: Scorer, texts: Sequence[Claimed]) -> dict[int, str]:
    """A failure is not passed on, since its message may quote a text."""
    with suppress(Exception):
        return scorer.lines(texts)
    scorer.try_out()
    if len(texts) == 1:
        return scorer.lines([replace(texts[0], given_up="the model failed")])
    return {x.number: _lines_despite_failures(scorer, [x])[x.number] for x in texts}


def _down(slot: _Slot, error: Exception) -> str:
    return f"The task {slot.name!r} cannot be scored just now, and its texts wait. {_cause(error)}"


def _cause(error: Exception) -> str:
    """One line. The class's name is all that some errors have to say."""
    said = " ".join(str(error).split())[:500]
    return said if isinstance(error, SecondlookError) else f"{type(error).__name__}: {said}"
