"""One run of `learn`, as a function of the task's items and the stored state."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from harness_plugin.calibration.forecast import MOST_LABELS, Forecast
from harness_plugin.calibration.ladder import Ladder
from harness_plugin.calibration.limits import Limits
from harness_plugin.calibration.rules import Rule
from harness_plugin.core.arrays import Floats, Ints
from harness_plugin.learning import asking, trials, watching
from harness_plugin.learning.sides import Sides
from harness_plugin.learning.snapshot import Models, Snapshot
from harness_plugin.learning.state import Draft, Router, State, Trial
from harness_plugin.learning.teaching import Teaching
from harness_plugin.learning.trials import Reading
from harness_plugin.learning.watching import Watch

Stage = Literal["start", "teaching", "testing", "done"]

_PROMISING = (5000, 0.1)
"""A model is worth a trial if so many test labels are expected to prove so large a share."""
_GOOD = (2000, 0.5)
"""One that falls short of this is first taught twice as much."""
_WORTH_ASKING = 0.02
"""The share of texts that twice the test labels must add to a guarantee, to be asked for."""
_FAIR_TRY = 100
"""No trial is given up on fewer test labels."""
_SUCCESSOR = 2
"""A new model is tested only with this many times the teaching labels, as each costs budget."""
_RELABELLED = 0.1
"""When this share of the test's verdicts has changed, a new trial reads them as they now stand."""


@dataclass(frozen=True, kw_only=True)
class Wishes:
    limits: Limits
    ask: int
    review_rate: float
    """The least confident share to review while there is no guarantee."""
    pinned: Router | None = None
    """An earlier calibrator that a lead went back to."""


@dataclass(kw_only=True)
class News:
    """What happened to a guarantee in this run."""

    ended_by: list[str] = field(default_factory=list)
    """The parts of its basis that changed."""
    withdrawn: Watch | None = None
    narrowed: bool = False
    """Whether changed verdicts took back a rule that was proven."""


@dataclass(frozen=True, kw_only=True)
class Step:
    state: State
    router: Router
    promised: bool
    """Whether `router` is proven for the limits that are wanted now."""
    stage: Stage
    asked: Ints
    """Rows, in the order in which they should be served."""
    sample_rates: Floats
    teaching: Teaching
    to_teach: int
    """How many more labels should teach before the next test."""
    reading: Reading | None
    """Of the trial for the wanted limits: the proven one if there is one."""
    forecast: Forecast | None
    out_of_reach: bool
    wants_tests: bool
    """Whether more test labels are of use, be there texts for them or not."""
    watch: Watch
    news: News

    @property
    def tested(self) -> int:
        """The verdicts in the test order. Others of its side count only once it reaches them."""
        items = self.teaching.sides.items
        return int((items.has(self.state.order) & items.decided).sum())

    def labels_needed(self) -> int | None:
        """About how many more labels the guarantee takes, where that can be told."""
        return self._with_teaching(Forecast.labels_needed)

    def fewest_labels(self) -> int | None:
        return self._with_teaching(Forecast.fewest_labels)

    def _with_teaching(self, estimate: Callable[[Forecast], int | None]) -> int | None:
        if self.promised or self.out_of_reach or self.forecast is None:
            return None
        if (tests := estimate(self.forecast)) is None or self.reading:
            return tests
        return max(tests - self.tested, 0) + self.to_teach


def decide(items: Snapshot, state: State, models: Models, wishes: Wishes) -> Step:
    """Fit, test, watch and ask. Deciding again on the result, with no news, changes nothing."""
    news = News()
    if state.basis != items.basis:
        if state.proven:
            news.ended_by = [x for x in items.basis if state.basis.get(x) != items.basis[x]]
        state = _without_trials(state).but(basis=items.basis, draft=None, router=None)
    if not wishes.limits:
        tested_rule = state.review_rate is None
        state = _without_trials(state).but(router=None if tested_rule else state.router)
    step = _Run(items, state, models, wishes, news).finish()
    if step.watch.alarm < 1:
        return step

    # The texts have changed, so the test starts again on those that came since.
    fresh = State(
        basis=items.basis,
        since=step.watch.since,
        retired=items.ids[items.audit & (items.arrived >= step.watch.since)],
        router=(state.router or step.router).but(proven=None),
    )
    pinned = wishes.pinned and wishes.pinned.but(proven=None)
    wishes = replace(wishes, pinned=pinned)
    return _Run(items, fresh, models, wishes, News(withdrawn=step.watch)).finish()


def _without_trials(state: State) -> State:
    return state.but(proven=None, trial=None, trials=state.trials_spent())


def _labels_for_successor(trial: Trial) -> int:
    taught = len(trial.draft.taught)
    return max(_SUCCESSOR * taught, taught + _FAIR_TRY)


class _Run:
    def __init__(
        self, items: Snapshot, state: State, models: Models, wishes: Wishes, news: News
    ) -> None:
        self.items, self.state, self.models = items, state, models
        self.wishes, self.limits, self.news = wishes, wishes.limits, news
        self.sides = Sides.of(items, state, testing=bool(self.limits))
        self.teaching = Teaching.of(self.sides, self.limits)
        self.request = asking.Request(items, wishes.ask)
        self.readings: list[Reading] = []
        self.plan: Forecast | None = None
        """For a model that is not under trial yet."""

    def finish(self) -> Step:
        if self.limits:
            self._extend_order_by_what_is_known()
            self._read_trials()
        if self._needs_model():
            self._prepare_trial()
        own = self._router()
        router = self.wishes.pinned or own
        watch = watching.watch(router, self.sides, self.models, self.state.watch_after)
        reading = next((x for x in self.readings if x.trial.limits.cover(self.limits)), None)
        out_of_reach = self._out_of_reach(reading)
        to_teach = self._to_teach(out_of_reach=out_of_reach)
        wants_tests = bool(self.limits) and not out_of_reach and self._worth_testing()
        stage = self._ask(to_teach, router, watch, tests=wants_tests)
        asked = np.array(self.request.rows, np.intp)
        return Step(
            state=self.state.but(router=own, asked=self.items.ids[asked]),
            router=router,
            promised=bool(self.limits and router.proven and router.proven.cover(self.limits)),
            stage=stage,
            asked=asked,
            sample_rates=self.request.sample_rates,
            teaching=self.teaching,
            to_teach=to_teach,
            reading=reading,
            forecast=reading.forecast if reading else self.plan,
            out_of_reach=out_of_reach,
            wants_tests=wants_tests,
            watch=watch,
            news=self.news,
        )

    def _unlisted(self) -> Ints:
        """The rows that may join the test order, in the order in which they would."""
        listed = self.items.has(self.state.order)
        rows = self.items.in_sample_order(self.sides.reserved & ~listed)
        return rows[: max(MOST_LABELS - int(listed.sum()), 0)]

    def _list(self, rows: Ints) -> None:
        state = self.state
        if len(rows):
            after = int(self.items.ids[-1]) if state.watch_after is None else state.watch_after
            order = np.append(state.order, self.items.ids[rows])
            self.state = state.but(order=order, watch_after=after)

    def _extend_order_by_what_is_known(self) -> None:
        """Add the audit sample, and what follows it for as long as that is decided."""
        rows = self._unlisted()
        rows = rows[np.logical_and.accumulate((self.items.audit | self.items.decided)[rows])]
        listed, present = self.items.rows_of(self.state.order)
        if self.items.audit[listed[present]].all():
            self.request.draw(self.sides.reserved, rows)
        self._list(rows)

    def _read_trials(self) -> None:
        """Bring both trials up to date, and put the better proven one in force."""
        state = self.state
        if state.trial and state.trial.limits != self.limits:
            state = state.but(trial=None, trials=state.trials_spent())
        old, new = (
            trials.read(trial, state, self.items, self.models) if trial else None
            for trial in (state.proven, state.trial)
        )
        if old and state.proven and old.trial.rule < state.proven.rule:
            self.news.narrowed = True
            if old.trial.rule < 0:
                new = new or (old if old.trial.limits == self.limits else None)
                old = None
        if new and new.trial.rule >= 0 and (not old or self._beats(new.trial, old.trial)):
            old, new = new, None
        self.state = state.but(proven=old and old.trial, trial=new and new.trial)
        self.readings = [reading for reading in (old, new) if reading]

    def _beats(self, new: Trial, old: Trial) -> bool:
        return not old.limits.cover(self.limits) or new.accepted > old.accepted

    def _needs_model(self) -> bool:
        """Whether no trial is on course, or a much better model could be had."""
        if not self.readings or self.readings[-1].trial.limits != self.limits:
            return True
        newest = self.readings[-1]
        if newest.changed > _RELABELLED * newest.forecast.texts:
            return True
        if newest.blocked and self.state.trial:
            return True
        if not self.teaching.reached(_labels_for_successor(newest.trial)):
            return False
        proven = self.state.proven
        if proven and proven.limits == self.limits:
            return proven.accepted < 1 - _WORTH_ASKING
        return self._out_of_reach(newest)

    def _prepare_trial(self) -> None:
        """Fit, and open a trial once the model is worth the budget that this takes."""
        teaching, state = self.teaching, self.state
        ripe = teaching.reached(teaching.planned)
        draft = teaching.fitted(state.draft, self.models, eager=ripe or not self.limits)
        self.state = state = state.but(draft=draft)
        if not self.limits:
            return
        ladder = Ladder.lay_out(self.models.scores(draft.name, self.sides.typical()), self.limits)
        number = state.trials_spent() + 1
        trial = trials.new_trial(draft, ladder, number)
        self.plan = trials.untested(trial) if draft.calibrated else None
        needed = teaching.planned
        if teaching.lacks_examples() or self._out_of_reach(None):
            needed = teaching.most
        elif self._plan_falls_short(*_GOOD):
            needed = min(2 * needed, teaching.most)
        if teaching.reached(needed):
            self.state = state.but(trial=trial, trials=number)
            self._read_trials()

    def _plan_falls_short(self, labels: int, share: float) -> bool:
        return self.plan is not None and bool(self.plan.accepted([labels])[0] < share)

    def _out_of_reach(self, reading: Reading | None) -> bool:
        if reading is None:
            return self._plan_falls_short(*_PROMISING)
        tried = reading.trial.rule < 0 and reading.forecast.texts >= _FAIR_TRY
        return tried and reading.forecast.out_of_reach()

    def _router(self) -> Router:
        state, rate = self.state, self.wishes.review_rate
        if proven := state.proven:
            self.state = state.but(review_rate=None)
            rule = proven.ladder.rules[proven.rule]
            return Router(draft=proven.draft, rule=rule, proven=proven.limits)
        if state.router and state.review_rate is None:
            # A guarantee was taken back. Reviewing less than it did would be the wrong answer.
            return state.router.but(proven=None)
        assert state.draft is not None
        if state.router and (state.router.draft.name, state.review_rate) == (
            state.draft.name,
            rate,
        ):
            return state.router
        self.state = state.but(review_rate=rate)
        return Router(draft=state.draft, rule=self._least_confident(state.draft, rate))

    def _least_confident(self, draft: Draft, rate: float) -> Rule:
        confidence = np.sort(self.models.scores(draft.name, self.sides.typical()).confidence)
        reviewed = int(np.ceil(round(rate * len(confidence), 9)))
        return Rule(threshold=np.append(confidence, 1)[reviewed] if reviewed else 0)

    def _to_teach(self, *, out_of_reach: bool) -> int:
        teaching, known = self.teaching, len(self.teaching.rows)
        under_trial = [x for x in self.readings if x.trial.limits.cover(self.limits)]
        if under_trial:
            wanted = _labels_for_successor(under_trial[-1].trial)
            if not out_of_reach or wanted > teaching.most:
                wanted = 0
        elif teaching.reached(teaching.planned) and self.limits:
            wanted = known + max(known // 2, teaching.planned)
        else:
            wanted = teaching.planned
        starting = int(self.items.askable[teaching.start].sum())
        return max(min(wanted, teaching.most) - known, starting)

    def _ask(self, to_teach: int, router: Router, watch: Watch, *, tests: bool) -> Stage:
        items, request, sides = self.items, self.request, self.sides
        stage: Stage = "done"
        if len(start := self.teaching.start):
            stage = "start"
            request.sample(asking.starting_side(sides), start)
        elif to_teach and self.state.draft:
            stage = "teaching"
            # What people may already be working on stays asked for.
            rows, present = items.rows_of(self.state.asked)
            request.add(rows[present & sides.may_teach[rows]][:to_teach])
            if (lacking := min(to_teach - len(request.rows), request.room)) > 0:
                count = lacking + len(request.rows)
                rows = asking.most_instructive(
                    sides, self.state.draft, self.models, self.limits, count
                )
                request.add(rows[~np.isin(rows, request.rows)][:lacking])
        if watch.suspicious:
            recent = watching.watched(sides, router, self.state.watch_after)
            recent &= items.arrived >= watch.since
            request.sample(recent, items.in_sample_order(recent))
        if tests:
            self._ask_for_tests()
        return "testing" if stage == "done" and request.rows else stage

    def _ask_for_tests(self) -> None:
        rows, present = self.items.rows_of(self.state.order)
        listed, unlisted, request = rows[present], self._unlisted(), self.request
        only = self.readings[0] if len(self.readings) == 1 else None
        if only and only.trial.limits == self.limits and only.forecast.focus is not None:
            rule = only.trial.ladder.rules[only.forecast.focus]
            request.add(listed[self.items.has(self.state.asked)[listed]])
            taken = request.accepted_by(
                rule, only.trial.draft, self.models, np.append(listed, unlisted)
            )
            self._list(unlisted[: max(taken - len(listed), 0)])
        else:
            request.sample(self.items.has(self.state.order), listed)
            self._list(request.sample(self.sides.reserved, unlisted))

    def _worth_testing(self) -> bool:
        proven = self.state.proven
        if not proven or not proven.limits.cover(self.limits):
            return True
        return any(
            x.forecast.accepted([x.forecast.texts])[0] >= proven.accepted + _WORTH_ASKING
            for x in self.readings
        )
