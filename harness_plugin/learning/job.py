"""One run of `learn` on a queue: read the task, decide, store the result, and re-route the items.

The result is stored in one transaction before any item changes, and the items are then brought into
line with it in short ones. So a run that is killed leaves nothing that the next does not finish.
"""

from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, Field

from harness_plugin.calibration.calibrator import Calibrator, Fit
from harness_plugin.calibration.guarantee import Guarantee
from harness_plugin.calibration.limits import Limits
from harness_plugin.calibration.sampling import text_digest
from harness_plugin.core.collector import seldom_collecting
from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.settings import Settings
from harness_plugin.learning.deciding import Step, Wishes, decide
from harness_plugin.learning.item_routes import ItemRoutes
from harness_plugin.learning.outlook import Outlook
from harness_plugin.learning.sentences import Report, sentences
from harness_plugin.learning.state import Draft, Router, State
from harness_plugin.learning.stored_models import StoredModels
from harness_plugin.learning.stored_task import StoredTask
from harness_plugin.pipeline.queueing.calibrators import (
    NewCalibrator,
    Queue,
    QueuedTask,
    Remembered,
    queued_task,
)

DEFAULT_ASK = 250
_ATTEMPTS = 3
"""A run starts again where a lead or another run has changed the task meanwhile."""


@dataclass(frozen=True, kw_only=True)
class Options:
    """What is None stays as it was the last time."""

    limits: Limits | None = None
    forget_limits: bool = False
    ask: int = DEFAULT_ASK
    review_rate: float | None = None
    audit_rate: float | None = None
    require_guarantee: bool | None = None


@dataclass(frozen=True, kw_only=True)
class Outcome:
    sentences: list[str]
    promised: bool
    """Whether every limit is proven."""
    labels: int
    asked: int
    accepted_share: float
    calibrator: Calibrator


class _Memory(BaseModel):
    """All that the queue stores for `learn`."""

    state: State = Field(default_factory=State)
    fits: dict[str, Fit] = Field(default_factory=dict)
    """The models that `state` names."""
    label_set_limits: Limits = Field(default_factory=Limits)
    """As the newest line had them. They count again only when they change."""
    review_rate: float | None = None


def learn_task(db: Queue, task: str | None = None, **options: Any) -> Outcome:
    """Run `learn` on a task, or on the only one. `options` are the fields of `Options`."""
    with seldom_collecting(), queued_task(db, task) as queued:
        for _ in range(_ATTEMPTS):
            remembered = queued.remembered()
            try:
                if outcome := _Run(queued, remembered, Options(**options)).finish():
                    return outcome
            except SecondlookError as error:
                if not options.get("limits"):  # A mistyped option is no news for the lead's page.
                    progress = {"sentences": [error.message]}
                    queued.finish(remembered.version, remembered.counts, [], progress)
                raise
    raise SecondlookError(
        f"Other runs of `learn` keep changing {queued.name}. Run this one again when they are done."
    )


class _Run:
    def __init__(self, queued: QueuedTask, remembered: Remembered, options: Options) -> None:
        self._queued, self._remembered, self._options = queued, remembered, options
        self._memory = memory = _Memory.model_validate(remembered.state or {})
        self._audit_rate = _either(options.audit_rate, remembered.audit_rate)
        self._review_rate = _either(options.review_rate, memory.review_rate)
        self._task = task = StoredTask(queued, remembered, self._audit_rate)
        self._limits = self._wanted_limits()
        self._ended = bool(memory.state.basis) and memory.state.basis != task.snapshot.basis
        self._pinned = remembered.pinned.fits[0] if remembered.pinned and not self._ended else None
        fits = memory.fits | ({self._pinned.digest: self._pinned} if self._pinned else {})
        rules = [
            memory.state.router and memory.state.router.rule,
            self._pinned and self._pinned.rule,
        ]
        limited = {label for rule in rules if rule for label in rule.cutoffs}
        self._models = StoredModels(task, fits, {*limited, *self._limits.max_miss})

    def finish(self) -> Outcome | None:
        """None if the task was changed by someone else before this run could store its result."""
        queued, remembered, task = self._queued, self._remembered, self._task
        wishes = Wishes(
            limits=self._limits,
            ask=self._options.ask,
            review_rate=_either(self._review_rate, Settings().review_rate),
            pinned=self._router_of(self._pinned) if self._pinned else None,
        )
        step = decide(task.snapshot, self._memory.state, self._models, wishes)
        outlook = Outlook(step, self._models, self._limits)
        fit = self._fit_in_force(step, outlook)
        if not self._save(step, fit, outlook):
            return None

        learned = step.router.draft.calibrated or step.state.review_rate is None or self._pinned
        routes = ItemRoutes(
            task=task,
            step=step,
            models=self._models,
            digest=fit.digest if learned or self._review_rate is not None else None,
            require_guarantee=_either(
                self._options.require_guarantee, remembered.require_guarantee
            ),
        )
        version, opened, closed = remembered.version + 1, 0, 0
        for batch in routes.batches():
            if not queued.is_at(version):
                break
            moved = queued.reroute(batch)
            opened, closed = opened + moved.opened, closed + moved.closed

        report = Report(
            task=task,
            outlook=outlook,
            fit=fit,
            accepted_share=routes.accepted_share(),
            require_guarantee=routes.require_guarantee,
            pinned=self._pinned is not None,
            own_routes=routes.digest is None,
            opened=opened,
            closed=closed,
            serve_command=queued.serve_command,
        )
        said = list(sentences(report))
        progress = outlook.progress() | {
            "calibrator": fit.digest,
            "accepted_share": report.accepted_share,
            "sentences": said,
        }
        if not queued.finish(version, remembered.counts, step.state.asked.tolist(), progress):
            said.append("A lead or another run changed the task meanwhile, so run this again.")
        return Outcome(
            sentences=said,
            promised=step.promised,
            labels=outlook.labels,
            asked=len(step.asked),
            accepted_share=report.accepted_share,
            calibrator=Calibrator(fits=[fit]),
        )

    def _wanted_limits(self) -> Limits:
        """The remembered ones, then a change in the label set, then the options."""
        limits, options = Limits.model_validate(self._remembered.limits or {}), self._options
        old, new = self._memory.label_set_limits, self._task.limits
        # What a lead saved before the first run was chosen with the label set's limits in view.
        if new != old and (self._remembered.state or self._remembered.limits is None):
            own = {x: r for x, r in limits.max_miss.items() if old.max_miss.get(x) != r}
            error = None if limits.max_error == old.max_error else limits.max_error
            limits = Limits(max_error=error, max_miss=own, confidence=limits.confidence)
            limits = limits.overlaid(new)
        if options.forget_limits:
            limits = Limits()
        if options.limits is not None:
            options.limits.check_labels(self._task.name, self._task.classes)
            limits = limits.overlaid(options.limits)
        for label in limits.max_miss.keys() - set(self._task.classes):
            raise SecondlookError(
                f"{self._task.name} has a miss limit for {label!r}, which is no longer one of its "
                "labels. Run `secondlook learn --forget-limits` with the limits that you want."
            )
        return limits

    def _router_of(self, fit: Fit) -> Router:
        items, taught = self._task.snapshot, fit.taught_digests()
        draft = Draft(
            name=fit.digest,
            taught=items.ids[[text_digest(side) in taught for side in items.side.tolist()]],
            examples=[],
            calibrated=bool(fit.labelled),
            last_item=int(items.ids[-1]),
            texts=len(items.ids),
        )
        assert fit.rule is not None  # `learn` gives each calibrator one.
        return Router(
            draft=draft, rule=fit.rule, proven=fit.guarantee.limits if fit.guarantee else None
        )

    def _fit_in_force(self, step: Step, outlook: Outlook) -> Fit:
        router = step.router
        fit = self._models.fits[router.draft.name]
        if fit.labelled and not self._pinned:
            fit = fit.model_copy(update={"reserved": outlook.sides.bounds})
        if router.proven is None:
            return fit.routing_by(router.rule)
        if self._pinned:
            return fit
        marked = self._task.newest.always_review or ()
        return fit.routing_by(Guarantee.of(router.rule, router.proven, outlook.tested(), marked))

    def _save(self, step: Step, fit: Fit, outlook: Outlook) -> bool:
        memory = _Memory(
            state=step.state,
            fits={name: self._models.fits[name] for name in step.state.model_names()},
            label_set_limits=self._task.limits,
            review_rate=self._review_rate,
        )
        calibrator = NewCalibrator(
            digest=fit.digest,
            content=Calibrator(fits=[fit]).model_dump(),
            labels=fit.labelled + (fit.guarantee.tested if fit.guarantee else 0),
            accepted_share=outlook.expected_share(),
            limits=fit.guarantee and fit.guarantee.limits.model_dump(),
        )
        return self._queued.save(
            self._remembered.version,
            values={
                "state": memory.model_dump(),
                "limits": self._limits.model_dump(),
                "audit_rate": self._audit_rate,
            },
            calibrator=None if self._pinned else calibrator,
            require_guarantee=self._options.require_guarantee,
            ended=self._ended,
            withdrawn=bool(step.news.withdrawn or step.news.narrowed),
        )


def _either(given: Any, remembered: Any) -> Any:
    return remembered if given is None else given
