"""What a lead asks of `learn`, on the command line or the dashboard, and what would follow."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from pydantic import BaseModel
from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import Session

from review_queue.calibrators import history, learning_runs
from review_queue.contract.limits import TaskLimits
from review_queue.db.columns import now
from review_queue.db.models import Item, Learning, Task
from review_queue.errors import QueueError, quoted
from review_queue.wording import counted, exact_percent


class LookAgain(BaseModel):
    """Accepted labels to take back, by when they were accepted."""

    since: datetime | None = None
    before: datetime | None = None
    own_routes_only: bool = False


@dataclass(frozen=True, kw_only=True)
class Request:
    """What is None, or not set in `limits`, stays as it was."""

    limits: TaskLimits = field(default_factory=TaskLimits)
    forget_limits: bool = False
    require_guarantee: bool | None = None
    audit_rate: float | None = None
    review_rate: float | None = None
    look_again: LookAgain | None = None

    @property
    def sets_limits(self) -> bool:
        limits = self.limits
        return bool(limits.max_error or limits.max_miss or limits.max_let_through or limits.budget)


def wanted_limits(learning: Learning, line: dict[str, Any]) -> TaskLimits:
    """The remembered ones, after any change in the label set of the task's newest line."""
    known = TaskLimits.model_validate(learning.label_set_limits or {})
    return history.limits_of(learning).following(known, TaskLimits.of_line(line))


def consequences(session: Session, task_id: int, request: Request) -> list[str]:
    """What the lead must be told first."""
    learning = session.get(Learning, task_id) or Learning()
    limits, said = _resolved(session, task_id, learning, request)[0], []
    if wanted := _to_take_back(session.get_one(Task, task_id), learning, request):
        count = session.scalar(select(func.count()).where(*_accepted(task_id, wanted)))
        why = "that no guarantee covers" if wanted.own_routes_only else "of that period"
        said += [
            f"This takes back {counted(count or 0, 'accepted label')} {why}. The platform is told, "
            "and the texts are held until a new proof covers them."
        ] * bool(count)
    if progress := history.progress_of(learning):
        shares = {limit.subject: limit.share for limit in limits.each(progress.harmless)}
        for limit in (x.limit for x in progress.limits if x.proven):
            if (share := shares.get(limit.subject, 1)) > limit.share:
                more = f"Up to {exact_percent(share)}" if share < 1 else "Any share"
                said.append(
                    f"This ends the guarantee that {limit}. {more} is then allowed, so texts that "
                    "now wait for a person may be accepted, and their labels are final."
                )
    return said


def take(session: Session, task_id: int, request: Request) -> None:
    """Store it. From now on `learn` manages the task."""
    learning, task = history.locked(session, task_id), session.get_one(Task, task_id)
    limits, line = _resolved(session, task_id, learning, request)
    changed = limits != history.limits_of(learning)
    if wanted := _to_take_back(task, learning, request):
        if learning.look_again not in (None, wanted.model_dump(mode="json")):
            raise QueueError("An earlier request to take labels back waits for `secondlook learn`.")
        if session.scalar(select(Item.id).where(*_accepted(task_id, wanted)).limit(1)):
            learning.look_again, learning.restart_at = wanted.model_dump(mode="json"), now()
            changed = True
    learning.limits_set |= request.sets_limits
    learning.limits = limits.model_dump()
    learning.label_set_limits = TaskLimits.of_line(line).model_dump()
    for owner, name in (
        (task, "require_guarantee"),
        (learning, "audit_rate"),
        (learning, "review_rate"),
    ):
        if (value := getattr(request, name)) not in (None, getattr(owner, name)):
            setattr(owner, name, value)
            changed = True
    if changed:
        history.note_change(session, learning)


def accepted_ids(session: Session, task_id: int, wanted: LookAgain) -> list[int]:
    return sorted(session.scalars(select(Item.id).where(*_accepted(task_id, wanted))))


def _resolved(
    session: Session, task_id: int, learning: Learning, request: Request
) -> tuple[TaskLimits, dict[str, Any]]:
    line = learning_runs.newest_line(session, task_id)
    limits = wanted_limits(learning, line)
    if request.forget_limits:
        limits = TaskLimits(harmless=limits.harmless)
    limits = limits.overlaid(request.limits)
    for label in (*limits.max_miss, *filter(None, [limits.harmless])):
        if label not in line.get("labels", [label]):
            given = label in (*request.limits.max_miss, request.limits.harmless)
            raise QueueError(
                f"{quoted(label)} is not one of the task's labels, {quoted(line['labels'], 400)}. "
                + (
                    "Check its spelling."
                    if given
                    else "Set the limits again, with --forget-limits."
                )
            )
    return limits, line


def _to_take_back(task: Task, learning: Learning, request: Request) -> LookAgain | None:
    """The first limits are meant for the stored texts too."""
    required = (
        task.require_guarantee if request.require_guarantee is None else request.require_guarantee
    )
    first = request.sets_limits and not learning.limits_set and required is not False
    return request.look_again or (LookAgain(own_routes_only=True) if first else None)


def _accepted(task_id: int, wanted: LookAgain) -> list[ColumnElement[bool]]:
    conditions = [Item.task_id == task_id, Item.state == "accepted", Item.purged_at.is_(None)]
    if wanted.since:
        conditions.append(Item.changed_at >= wanted.since)
    if wanted.before:
        conditions.append(Item.changed_at < wanted.before)
    if wanted.own_routes_only:
        conditions += [Item.proposal.is_(None), ~Item.promised]
    return conditions
