"""One run of `learn` on a queue.

Each phase stores its result with the state in short transactions, and the next run finishes
whatever a killed one has left.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from harness_plugin.calibration.calibrator import Calibrator, Fit
from harness_plugin.core.collector import seldom_collecting
from harness_plugin.core.errors import SecondlookError
from harness_plugin.learning import counting, proving, steering
from harness_plugin.learning.models import (
    MOST_TAUGHT,
    Models,
    is_forced,
    is_unclaimed,
    lacks_chances,
)
from harness_plugin.learning.reporting import progress_of
from harness_plugin.learning.state import Calibration, Period, State
from harness_plugin.learning.steering import Course, Items
from harness_plugin.pipeline.queueing.calibrators import Queue
from harness_plugin.pipeline.queueing.learned_task import (
    ItemView,
    Outdated,
    QueuedTask,
    Request,
    Routing,
    proposals,
    queued_task,
)
from review_queue.contract.limits import Limit
from review_queue.contract.progress import Progress
from review_queue.contract.routes import Reason, Route

DEFAULT_ASK = 250
_FEWEST_TYPICAL, _TYPICAL = 500, 2000
_COUNTED_AT_ONCE = 400
_REFIT = (50, 2500)
"""A model is fitted again when the verdicts have doubled, but after no fewer and no more new ones
than these."""
_RESCORED_FOR_A_VERDICT = 25
"""Each fit answers all open texts again, so a large file waits for more verdicts."""


class Overtaken(SecondlookError):
    """Others kept changing the task."""


@dataclass(frozen=True, kw_only=True)
class Outcome:
    progress: Progress
    sentences: list[str]
    calibrator: Calibrator


def learn_task(
    db: Queue,
    task: str | None = None,
    *,
    ask: int = DEFAULT_ASK,
    attempts: int = 5,
    warn: Callable[[list[str]], None] = lambda consequences: None,
    **request: Any,
) -> Outcome:
    """Run `learn` on a task, or on the only one. `request` has the fields of `Request`.

    `warn` is told first what a request will take back or let through, and may raise. A run starts
    again where a lead or another run has changed the task meanwhile.
    """
    with seldom_collecting(), queued_task(db, task) as queued:
        with queued.noting_failure():
            Models(queued, queued.read(proposals.latest_items, 50))  # It refuses an unfit task.
        if consequences := queued.consequences(wish := Request(**request)):
            warn(consequences)
        queued.take(wish)
        for _ in range(attempts):
            with suppress(Outdated), queued.noting_failure():
                return _Run(queued.refreshed(), ask).finish()
    raise Overtaken(
        f"Another run of `learn` is changing {queued.name}. Run this one again when it is done."
    )


def _may_be_sampled(item: ItemView) -> bool:
    return not item.proposal and (item.asked or is_unclaimed(item))


class _Run:
    def __init__(self, task: QueuedTask, ask: int) -> None:
        self._task, self._ask = task, ask
        self._state = State.read(task.state, task.today)
        self._latest = task.read(proposals.latest_items, _TYPICAL)
        self._models = Models(task, self._latest)
        self._fit = task.fit if task.fit and self._models.suits(task.fit) else None
        self._rescored: set[int] = set()

    @property
    def _limits(self) -> list[Limit]:
        return self._task.limits.each(self._state.harmless)

    @property
    def _watched(self) -> list[str]:
        """The labels whose probabilities are kept."""
        return sorted({limit.label for limit in self._limits if limit.label})

    def finish(self) -> Outcome:
        task, state = self._task, self._state
        task.take_back()
        texts = task.counts().total()
        self._sample_with_new_verdicts(texts)
        self._count()
        opened = task.read(proposals.open_items)
        fit = self._choose_model(list(filter(_may_be_sampled, opened)), texts)
        period = proving.current_period(task, state, self._limits)
        items = self._items(fit, period, opened, texts)
        learns = bool(fit.labelled or fit.methods) and not task.pinned
        for _ in range(2):
            claims, proven = period.claims, proving.prove(task, state, period)
            promised = proven.keeps(period.limits)
            covered = {
                x.proposal for x in opened if period.first <= (x.proposal or 0) <= period.proven
            }
            task.accept([x.id for x in opened if x.proposal in covered], promised=promised)
            opened = [item for item in opened if item.spot_check or item.proposal not in covered]
            items = replace(items, held=[x for x in items.held if x.proposal not in covered])
            course = steering.steer(task, state, period, proven, items, learns=learns)
            # A budget may have loosened the claims, which then cover more.
            if course.plan or not items.held or period.claims == claims:
                break
        task.open_gate(state, fit, course.rule, course.rate, course.room, promised=promised)
        audits = [item.id for item in items.audits] + self._reroute(fit, items, course)
        asked = steering.asked_items(audits, [item.id for item in course.reviews], self._ask)
        task.ask(asked, [item.id for item in opened if item.asked])
        progress = progress_of(
            task, state, period, proven, items, course, asked=len(asked), audits=len(audits)
        )
        stale = [item.id for item in items.pool if item.chances == {}]
        sentences = task.finish(progress, stale)
        calibrator = Calibrator(fits=[fit.model_copy(update={"unproven": course.rule})])
        return Outcome(progress=progress, sentences=sentences, calibrator=calibrator)

    def _sample_with_new_verdicts(self, texts: int) -> None:
        """A team that clears its queue before `learn` runs would else leave nothing to draw."""
        if not self._state.calibration.started:
            news = self._task.read(proposals.uncounted, 0, MOST_TAUGHT)
            sample = set(self._state.calibration.sample)
            decided = [x for x in news if x.id in sample or (x.was_read and not x.counted)]
            waiting = filter(_may_be_sampled, self._task.read(proposals.open_items))
            steering.draw_sample(self._state, [*decided, *waiting], texts)

    def _count(self) -> None:
        task, state, after = self._task, self._state, 0
        self._latest = self._with_chances(self._latest)
        seen = {item.id: item for item in self._latest}
        while items := task.read(proposals.uncounted, after, _COUNTED_AT_ONCE):
            known = [x._replace(chances=x.chances or seen.get(x.id, x).chances) for x in items]
            counting.observe(state, self._with_chances(known), self._limits)
            counting.count_verdicts(task, state, items)
            after = items[-1].id
        counting.count_edited_audits(task, state)

    def _with_chances(self, items: Sequence[ItemView]) -> list[ItemView]:
        """For texts that were routed as they came. Their routes stay as they are."""
        alike = self._state.calibration.calibrators
        lacking = [
            x for x in items if x.calibrator in alike and x.chances is None and not x.counted
        ]
        scored = self._models.scored(self._fit, lacking, self._watched) if self._fit else []
        chances = {item.id: item.chances for item in scored}
        self._task.keep_chances(chances)
        return [x._replace(chances=chances[x.id]) if x.id in chances else x for x in items]

    def _choose_model(self, candidates: list[ItemView], texts: int) -> Fit:
        """A model that is unlike the last one starts with a random sample."""
        task, state, old = self._task, self._state, self._fit
        changed, period = task.rules_changed_at, state.period
        new_rules = bool(changed and period and changed >= period.began)
        alike = state.calibration.calibrators
        if alike and (new_rules or old is None or old.digest not in alike):
            state.calibration = Calibration()
        was_started = state.calibration.started
        steering.draw_sample(state, candidates, texts)
        known = state.calibration
        fit, stale = old, None
        if old is None or (
            not task.pinned
            and self._is_due(len(candidates), just_started=known.started > was_started)
        ):
            fit, stale = self._models.fit()
            state.fitted_verdicts, state.fitted_lines = state.verdicts, task.lines
            state.fitted_stale = len(stale)
        assert fit is not None
        if old and fit.route_by != old.route_by:
            known.calibrators, known.reliability = [], []
        if fit.digest not in known.calibrators:
            known.calibrators = [*known.calibrators[-20:], fit.digest]
        if stale is not None:
            task.put_in_force(state, fit, stale)
        return fit

    def _is_due(self, pool: int, *, just_started: bool) -> bool:
        state = self._state
        new, rescored = (
            state.verdicts - state.fitted_verdicts,
            self._task.lines - state.fitted_lines,
        )
        if state.fitted_stale and rescored >= state.fitted_stale:
            return True
        enough = min(
            max(state.fitted_verdicts, _REFIT[0], pool / _RESCORED_FOR_A_VERDICT), _REFIT[1]
        )
        return (just_started and new > 0) or new >= enough

    def _items(self, fit: Fit, period: Period, opened: list[ItemView], texts: int) -> Items:
        proposed = [x for x in opened if x.proposal and x.proposal >= period.first]
        proposed.sort(key=lambda item: item.proposal or 0)
        others = [x for x in opened if not x.proposal or x.proposal < period.first]
        pool = {item.id: item for item in others if is_unclaimed(item)}
        outdated = [
            item
            for item in pool.values()
            if item.calibrator != fit.digest or item.proposal or lacks_chances(item, self._watched)
        ]
        self._rescored = {item.id for item in outdated}
        pool |= {item.id: item for item in self._models.scored(fit, outdated, self._watched)}
        alike = self._state.calibration.calibrators
        latest = [pool.get(item.id, item) for item in self._latest if not item.copy_of]
        typical = [item for item in latest if item.calibrator in alike and item.chances]
        if len(typical) < min(len(latest) / 2, _FEWEST_TYPICAL):  # They are an unlike model's.
            typical = [x for x in self._models.scored(fit, latest, self._watched) if x.chances]
        return Items(
            pool=list(pool.values()),
            begun=[item for item in others if item.asked and item.id not in pool],
            audits=[item for item in proposed if item.spot_check],
            held=[item for item in proposed if not item.spot_check],
            typical=typical,
            texts=texts,
        )

    def _reroute(self, fit: Fit, items: Items, course: Course) -> list[int]:
        """Bring the pool into line with the course, and return the new audits."""
        safe = {item.id for item in course.safe}
        proposed = course.safe[: course.proposed]
        now = {item.id for item in proposed}

        def routing(item: ItemView) -> Routing:
            doubt = item.reason if is_forced(item) else None
            if not doubt and item.id not in safe:
                doubt = Reason.NO_GUARANTEE
                if course.rule:
                    unsure = item.confidence < max(course.rule.threshold, 0.5)
                    doubt = Reason.LOW_CONFIDENCE if unsure else Reason.POSSIBLE_MISS
            answer = {x: getattr(item, x) for x in ("label", "confidence", "method", "scores")}
            route = Route.decided(**answer, doubt=doubt, calibrator=fit.digest, held_out=True)
            return Routing(item.id, item.newest_run_id, route, item.chances, item.id in now)

        rest = (routing(item) for item in items.pool if item.id not in now)
        reasons = {item.id: item.reason for item in items.pool}
        changed = [
            x
            for x in rest
            if x.item_id in self._rescored
            or reasons[x.item_id] != (x.route.reason or Reason.NO_GUARANTEE)
        ]
        return self._task.reroute([*map(routing, proposed), *changed])
