"""How a task stands, in words. `learn`, `stats`, the dashboard, health and exports all say this."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from review_queue.calibrators import history, learning_runs, requests
from review_queue.contract.limits import TaskLimits
from review_queue.contract.progress import LimitProgress, Progress, Stage
from review_queue.db.columns import now
from review_queue.db.models import IS_OPEN, Decision, Item, Learning, StoredGate, Task
from review_queue.wording import counted, exact_percent, percent

_PACE_DECISIONS = 1000
_LONGEST_DECISION = 120
"""Seconds. Whoever took longer had left the page."""
_WORTH_HAVING = 0.75
"""A limit is suggested only where people would decide no more than this share of the texts."""


@dataclass(frozen=True, kw_only=True)
class Standing:
    session: Session
    task: Task
    learning: Learning
    """A blank one where the task has none."""
    gate: StoredGate | None
    progress: Progress | None

    @cached_property
    def line(self) -> dict[str, Any]:
        """The task's newest."""
        return learning_runs.newest_line(self.session, self.task.id)

    @cached_property
    def wanted(self) -> TaskLimits:
        return requests.wanted_limits(self.learning, self.line)

    @property
    def harmless(self) -> str | None:
        return self.wanted.harmless or (self.progress.harmless if self.progress else None)

    @cached_property
    def limits(self) -> list[LimitProgress]:
        """Those that are wanted now, with what `learn` last found about each."""
        progress = self.progress
        known = {x.limit.subject: x for x in progress.limits} if progress else {}
        return [
            known[x.subject].model_copy(update={"limit": x})
            if x.subject in known and not self._has_ended
            else LimitProgress(limit=x)
            for x in self.wanted.each(self.harmless)
        ]

    @property
    def promised(self) -> bool:
        return bool(self.limits) and all(x.proven and not x.above for x in self.limits)

    @cached_property
    def counts(self) -> tuple[int, int]:
        """The texts that were accepted with no person, and all texts."""
        if self.progress:
            return self.progress.accepted, self.progress.texts
        states = learning_runs.count_states(self.session, self.task.id)
        return states["accepted"], states.total()

    @property
    def no_person(self) -> float:
        return self.counts[0] / max(self.counts[1], 1)

    @cached_property
    def asked(self) -> int:
        """How many of the texts that `learn` asked for still wait."""
        waiting = Item.task_id == self.task.id, IS_OPEN, Item.priority < 0, Item.asked
        return self.session.scalar(select(func.count()).where(*waiting)) or 0

    @cached_property
    def seconds(self) -> float | None:
        """What a decision takes this team, on average."""
        timed = select(Decision.seconds).where(Decision.kind == "label", Decision.part_of.is_(None))
        latest = timed.order_by(Decision.created_at.desc()).limit(_PACE_DECISIONS)
        taken = [min(x, _LONGEST_DECISION) for x in self.session.scalars(latest) if x]
        return sum(taken) / len(taken) if taken else None

    def headline(self) -> str:
        progress = self.progress
        if above := [str(x.limit) for x in self.limits if x.above]:
            return f"The latest audits clearly break the limit that {_joined(above)}."
        bounds = [x for x in self.limits if x.bound is not None and x.bound < 1]
        if progress and bounds:
            clauses = [
                str(x.limit) if x.proven else x.limit.clause(f"at most {rounded_up(x.bound)}")
                for x in bounds
            ]
            start = "Guaranteed" if self.promised else "Not every limit is met. Proven"
            sure = f"with {exact_percent(progress.confidence)} confidence"
            return f"{start} up to {_time(progress.until)}, {sure}: {_joined(clauses)}."
        if self._from_file:
            return "Texts are accepted under the guarantee of a calibrator's file."
        if self.task.require_guarantee:
            return "Nothing is proven yet, so no label of the model's becomes final."
        return "Nothing is guaranteed. The model's labels become final with no proof."

    def scope(self) -> list[str]:
        """Which texts the headline is about, and which it is not."""
        progress, said = self.progress, []
        if progress is None or self._has_ended:
            return ["Nothing checks that it still holds."] * self._from_file
        if progress.covered:
            said.append(
                f"It covers the {counted(progress.covered, 'text')} accepted with no person since "
                f"{_time(progress.since)}, taken together and not group by group."
            )
        if progress.ahead:
            said.append(f"Not yet covered: {counted(progress.ahead, 'text')} accepted since.")
        if progress.earlier:
            said.append(f"Not covered: {counted(progress.earlier, 'text')} accepted earlier.")
        if progress.harmless_found and any(x.limit.harmless for x in self.limits):
            said.append(
                f"Most of a random sample was “{progress.harmless}”, so that is taken to be the "
                "harmless label. --harmless names another."
            )
        return said

    def stopped(self) -> str | None:
        """Why new texts are no longer accepted as they come, in a task in which they were."""
        progress, gate = self.progress, self.gate
        if not (progress and gate and progress.texts_a_day and self.task.require_guarantee):
            return None
        if not progress.accepted or (gate.calibrator and gate.accepted < gate.accept_until):
            return None
        return f"The task “{self.task.name}” holds its new texts. {self._why_stopped(progress)}"

    def _why_stopped(self, progress: Progress) -> str:
        if self.learning.failure:
            return f"The last run of `learn` failed. {self.learning.failure}"
        if self._is_requested:
            return "Its settings have changed, and `learn` has yet to run."
        if any(x.above for x in self.limits):
            return self.headline()
        if progress.stage == Stage.STARTING:
            return "It needs the verdicts on a random sample for its present model and rules."
        if progress.stage != Stage.STEERING:
            return "The verdicts show no rule that would keep its limits."
        if progress.ahead or progress.audits:
            return "It has accepted all that the audits so far allow, and more need a verdict."
        return "The audits do not prove its limits just now."

    def cost(self, share: float | None = None) -> str | None:
        """What the plan costs, or else what it would cost to decide this share of the texts."""
        if (progress := self.progress) is None or self._has_ended:
            return None
        decisions = progress.decisions
        if share is not None:
            texts = progress.texts_a_day or progress.texts
            decisions = share * texts * self.task.decisions_for_a_text
        if decisions is None:
            return None
        hours = f" ({decisions * self.seconds / 3600:,.1f} hours)" if self.seconds else ""
        when = " a day" if progress.texts_a_day else "" if share is not None else " more"
        return f"{counted(_roughly(decisions), 'decision')}{hours}{when}"

    def outlook(self) -> Iterator[str]:
        """What is held, and what the limits cost."""
        if (progress := self.progress) is None or self._has_ended:
            return
        if progress.held:
            yield f"Held until the audits cover them: {counted(progress.held, 'text')}."
        if progress.decisions and progress.stage != Stage.STARTING:
            yield f"The work for people: about {self.cost()}."

    def obstacles(self) -> Iterator[str]:
        """What stands in the way of the limits, and what could be had instead."""
        if (progress := self.progress) is None or self._has_ended:
            return
        over = [x for x in self.limits if (x.expected or 0) > x.limit.share * 1.0001]
        if progress.budget and over:
            clauses = [x.limit.clause(f"at most {rounded_up(x.expected)}") for x in over]
            yield (
                f"A budget of {progress.budget:,} decisions a day is too small for the limits. It "
                f"is expected to prove that {_joined(clauses)}."
            )
        if progress.stale:
            yield (
                f"An earlier model or prompt scored {counted(progress.stale, 'open text')}. A "
                "worker scores them again, and so does `secondlook score`."
            )
        if progress.stage in (Stage.TOO_FEW, Stage.OUT_OF_REACH):
            yield from map(self._what_can_be_had, self._to_blame())

    def _to_blame(self) -> list[LimitProgress]:
        few = [x for x in self.limits if x.fewest]
        return few or [x for x in self.limits if x.costs.get(x.limit.share, 1) > _WORTH_HAVING]

    def _what_can_be_had(self, found: LimitProgress) -> str:
        limit = found.limit
        said = f"With this model and these texts it cannot be proven that {limit}."
        if found.fewest:
            kind = "such texts" if limit.label else "texts"
            said = (
                f"To prove that {limit} takes at least {found.fewest:,} {kind}, and this task has "
                f"about {found.texts:,}."
            )
        for share, cost in found.costs.items():
            if share > limit.share and cost <= _WORTH_HAVING:
                option = limit._replace(share=share).option
                return f"{said} `{option}` would leave people about {percent(cost)} of the texts."
        if len(self.limits) > 1:
            return f"{said} `{limit._replace(share=1).option}` drops this limit."
        return said

    def next_step(self, *, worker_alive: bool = False, serve: str | None = None) -> str:
        progress, command = (
            self.progress,
            f"`secondlook learn --task {shlex.quote(self.task.name)}`",
        )
        again = "A worker learns from them." if worker_alive else f"Then run {command} again."
        if not self.counts[1]:
            return "Score some texts with `secondlook score`."
        if self.learning.failure:
            return f"Mend what stopped the last run of `learn`. {self.learning.failure}"
        if progress is None and not self.task.require_guarantee and not self._is_requested:
            return "Save the limits on the dashboard, or give them to `secondlook learn`."
        news = not self.asked and learning_runs.count_new_verdicts(self.session, self.task.id, 1)
        if progress is None or self._is_requested or (news and not worker_alive):
            if worker_alive:
                return "Wait a minute for the worker to learn."
            return f"Run {command}, or start `secondlook work`, which runs it for you."
        if self.asked:
            where = f"Run `{serve}`, and review" if serve else "Review"
            return f"{where} the {counted(self.asked, 'text')} at the front of the queue. {again}"
        if not progress.limits:
            return "Set a limit. Without one nothing can be proven."
        if progress.stage in (Stage.TOO_FEW, Stage.OUT_OF_REACH) and self.task.require_guarantee:
            more = "Score more texts" + ", try a better model" * (progress.stage != Stage.TOO_FEW)
            return f"{more}, or loosen a limit. Until then every open text needs a person."
        if progress.texts_a_day and progress.held:
            return "Review the queue, but leave the held texts. Later audits will cover them."
        if progress.texts_a_day:
            return "Keep reviewing the queue. Its audits keep the guarantee up to date."
        return "Review what is still open. It needs people, and the proof needs nothing more."

    def sentences(self, *, worker_alive: bool = False, serve: str | None = None) -> list[str]:
        accepted, texts = self.counts
        return [
            f"{self.task.name}: {self.headline()}",
            *filter(None, [" ".join(self.scope())]),
            f"No person was needed for {percent(self.no_person)} ({accepted:,} of {texts:,}).",
            *filter(None, [self.stopped()]),
            *self.outlook(),
            *self.obstacles(),
            f"Next: {self.next_step(worker_alive=worker_alive, serve=serve)}",
        ]

    def as_json(self) -> dict[str, Any]:
        progress = self.progress
        return {
            "promised": self.promised,
            "calibrator": self.learning.calibrator,
            "limits": [
                {"label": x.limit.label, "limit": x.limit.share, "harmless": x.limit.harmless}
                | {"state": x.state, "bound": x.bound, "examples": x.audits, "losses": x.losses}
                for x in self.limits
            ],
            "proven_until": progress.until.isoformat() if progress and progress.covered else None,
            "no_person": self.no_person,
            "asked": self.asked,
            "remaining": (progress and not progress.texts_a_day and progress.decisions) or None,
            "sentences": [self.headline(), *self.scope()],
        }

    @property
    def _is_requested(self) -> bool:
        return bool(self.learning.requested_at and self.learning.requested_at <= now())

    @property
    def _has_ended(self) -> bool:
        restart = self.learning.restart_at
        return bool(self.progress and restart and restart >= self.progress.since)

    @property
    def _from_file(self) -> bool:
        return self.gate is None and self.line.get("promised") is True


def standing_of(session: Session, task: Task) -> Standing:
    learning = session.get(Learning, task.id) or Learning(task_id=task.id, pinned=False)
    gate, progress = session.get(StoredGate, task.id), history.progress_of(learning)
    return Standing(session=session, task=task, learning=learning, gate=gate, progress=progress)


def rounded_up(share: float | None) -> str:
    return percent(min(-(-1000 * (share or 0) // 1) / 1000, 1), 1)


def _roughly(count: float) -> int:
    return round(float(f"{count:.2g}"))


def _time(moment: datetime) -> str:
    return f"{moment.day} {moment:%b %Y, %H:%M} UTC"


def _joined(parts: list[str]) -> str:
    return ", and ".join(parts)
