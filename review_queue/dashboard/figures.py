"""The figures of the dashboard and of `secondlook stats`."""

import statistics
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from review_queue.dashboard.agreement import krippendorff_alpha, wilson_interval
from review_queue.db.columns import now, stamp
from review_queue.db.models import STATES, Decision, Item, Run, Task, User
from review_queue.tasks import settings

AGREEMENT_ITEMS = 2_000
"""Agreement is measured on a task's latest items that have two or more decisions."""
RECENT_AUDITS = 200
PACE_DECISIONS = 10_000
DAYS = 14


@dataclass
class Share:
    count: int = 0
    of: int = 0

    def add(self, n: int, *, hit: bool) -> None:
        self.count += n * hit
        self.of += n

    @property
    def rate(self) -> float | None:
        return self.count / self.of if self.of else None

    @property
    def interval(self) -> tuple[float, float] | None:
        return wilson_interval(self.count, self.of) if self.of else None

    def as_json(self) -> dict[str, Any]:
        return {"count": self.count, "of": self.of, "rate": self.rate, "interval": self.interval}


@dataclass
class Figures:
    """The figures of one task, or of the whole queue."""

    states: Counter[str] = field(default_factory=Counter)
    oldest: datetime | None = None
    """Since when the longest-waiting item has been open or disputed."""
    overruled: Share = field(default_factory=Share)
    """How often the verdict on a doubtful prediction lacks the model's label."""
    audit_error: Share = field(default_factory=Share)
    """The same for predictions that only the audit sample brought to a person."""
    alpha: float | None = None
    alpha_items: int = 0

    @property
    def items(self) -> int:
        return self.waiting + self.states["decided"]

    @property
    def waiting(self) -> int:
        return self.states["open"] + self.states["disputed"]

    @property
    def scored(self) -> int:
        return self.states.total()

    @property
    def accepted_share(self) -> float | None:
        return self.states["accepted"] / self.scored if self.scored else None

    def as_json(self) -> dict[str, Any]:
        return {
            "items": self.items,
            "scored": self.scored,
            **{state: self.states[state] for state in STATES},
            "accepted_share": self.accepted_share,
            "oldest": stamp(self.oldest) if self.oldest else None,
            "overruled": self.overruled.as_json(),
            "audit_error": self.audit_error.as_json(),
        }


@dataclass(frozen=True)
class Pace:
    name: str
    decisions: int
    median_seconds: float


def measure(session: Session, task: Task | None = None) -> tuple[Figures, dict[Task, Figures]]:
    """The figures of the whole and of each task, counted in one pass over an index."""
    chosen = {each.id: each for each in ([task] if task else settings.all_tasks(session))}
    whole, parts = Figures(), {each: Figures() for each in chosen.values()}
    keys = (Item.task_id, Item.state, Item.spot_check, Item.overruled)
    groups = select(*keys, func.count(), func.min(Item.changed_at)).group_by(*keys)
    if task:
        groups = groups.where(Item.task_id == task.id)
    for task_id, state, spot_check, overruled, n, since in session.execute(groups):
        for figures in (whole, parts[chosen[task_id]]):
            figures.states[state] += n
            if state in ("open", "disputed"):
                figures.oldest = min(figures.oldest or since, since)
            if overruled is not None:
                (figures.audit_error if spot_check else figures.overruled).add(n, hit=overruled)

    for each, figures in parts.items():
        compared = select(Item.ballots).where(Item.task_id == each.id, Item.ballots.is_not(None))
        latest = compared.order_by(Item.changed_at.desc()).limit(AGREEMENT_ITEMS)
        units = [list(map(tuple, ballots)) for ballots in session.scalars(latest)]
        figures.alpha, figures.alpha_items = krippendorff_alpha(units), len(units)
        if len(parts) == 1:  # tasks do not share labels, so α cannot be pooled
            whole.alpha, whole.alpha_items = figures.alpha, figures.alpha_items
    return whole, parts


def recent_audit_error(session: Session, task: Task) -> Share:
    """The error rate in the latest audit verdicts, which shows a drift that the total hides."""
    verdicts = [
        (moment, wrong)
        for wrong in (False, True)  # one at a time, each is a short walk along the index
        for moment in session.scalars(
            select(Item.changed_at)
            .where(Item.task_id == task.id, Item.state == "decided")
            .where(Item.spot_check == True, Item.overruled == wrong)  # noqa: E712
            .order_by(Item.changed_at.desc())
            .limit(RECENT_AUDITS)
        )
    ]
    latest = sorted(verdicts, reverse=True)[:RECENT_AUDITS]
    return Share(sum(wrong for _, wrong in latest), len(latest))


def decisions_by_day(session: Session) -> list[tuple[datetime, int]]:
    """Labels and rulings given in the whole queue on each of the last DAYS days, in UTC."""
    today = now().replace(hour=0, minute=0, second=0, microsecond=0)
    days = [today - timedelta(days=back) for back in reversed(range(DAYS))]
    given = select(func.count()).where(Decision.kind.in_(("label", "ruling")))
    counts = [
        given.where(Decision.created_at >= day, Decision.created_at < day + timedelta(days=1))
        for day in days
    ]
    return [(day, session.scalar(count) or 0) for day, count in zip(days, counts, strict=True)]


def pace(session: Session) -> list[Pace]:
    """Each person's part in the queue's latest PACE_DECISIONS labels."""
    seconds = defaultdict(list)
    latest = (
        select(Decision.user_id, Decision.seconds)
        .where(Decision.kind == "label")
        .order_by(Decision.created_at.desc())
        .limit(PACE_DECISIONS)
    )
    for user_id, taken in session.execute(latest):
        seconds[user_id].append(taken or 0.0)
    people = [
        Pace(user.name, len(seconds[user.id]), statistics.median(seconds[user.id]))
        for user in session.scalars(select(User).where(User.id.in_(seconds)))
    ]
    return sorted(people, key=lambda person: (-person.decisions, person.name))


def runs(session: Session, task: Task | None, limit: int = 10) -> list[tuple[Run, str]]:
    """The latest runs, each with its task's name."""
    latest = select(Run, Task.name).join(Task).order_by(Run.id.desc()).limit(limit)
    if task:
        latest = latest.where(Run.task_id == task.id)
    return [(run, name) for run, name in session.execute(latest)]


def as_json(session: Session, task: Task | None = None) -> dict[str, Any]:
    """What `secondlook stats --json` prints."""
    whole, parts = measure(session, task)
    return whole.as_json() | {
        "tasks": {
            each.name: figures.as_json()
            | {"alpha": figures.alpha, "alpha_items": figures.alpha_items}
            for each, figures in parts.items()
        },
        "runs": [
            {
                "task": name,
                "model": run.model,
                "at": stamp(run.created_at),
                "total": run.total,
                "accepted": run.accepted,
                "audited": run.audited,
            }
            for run, name in runs(session, task, limit=100)
        ],
    }
