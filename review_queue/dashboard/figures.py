"""The state of the queue and the work of its people, for the dashboard and `secondlook stats`."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import func, select
from sqlalchemy.orm import Session, aliased

from review_queue.calibrators.standing import standing_of
from review_queue.dashboard.agreement import krippendorff_alpha
from review_queue.dashboard.task_rates import TaskRates, read_rates
from review_queue.db.columns import AnyRow, now, stamp
from review_queue.db.models import STATES, Decision, Item, RetiredCount, Run, Task, User
from review_queue.live.status import live_status
from review_queue.rates import Estimate, Tally, measure
from review_queue.tasks import settings

AGREEMENT_ITEMS = 2_000
"""Agreement is measured on a task's latest items that have two or more decisions."""
PACE_DECISIONS = 10_000
DAYS = 14


@dataclass
class Figures:
    """The figures of one task, or of the whole queue."""

    states: Counter[str] = field(default_factory=Counter)
    oldest: datetime | None = None
    """Since when the longest-waiting item has been open or disputed."""
    flagged: Counter[bool] = field(default_factory=Counter)
    """The verdicts on texts that routing sent to review, by whether they lack the model's label."""
    audit_error: Estimate = field(default_factory=Estimate)
    """The error among accepted texts."""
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

    @property
    def overruled(self) -> Estimate:
        return Estimate.unweighted(self.flagged[True], self.flagged.total())

    def as_json(self) -> dict[str, Any]:
        return {
            "items": self.items,
            "scored": self.scored,
            **{state: self.states[state] for state in STATES},
            "accepted_share": self.accepted_share,
            "oldest": stamp(self.oldest) if self.oldest else None,
            "overruled": self.overruled.as_json(however_few=True),
            "audit_error": self.audit_error.as_json(however_few=True),
        }


@dataclass(frozen=True)
class Pace:
    name: str
    decisions: int
    median_seconds: float


@dataclass(frozen=True)
class Overview:
    whole: Figures
    parts: dict[Task, Figures]
    rates: dict[Task, TaskRates]


def overview(session: Session, task: Task | None = None) -> Overview:
    """The figures of the whole and of each task, counted from indexes alone."""
    chosen = {each.id: each for each in ([task] if task else settings.all_tasks(session))}
    whole, parts = Figures(), {each: Figures() for each in chosen.values()}
    keys = (Item.task_id, Item.state, Item.spot_check, Item.needs_person, Item.overruled)
    groups = select(*keys, func.count(), func.min(Item.changed_at)).group_by(*keys)
    if task:
        groups = groups.where(Item.task_id == task.id)
    for task_id, state, spot_check, needs_person, overruled, n, since in session.execute(groups):
        for figures in (whole, parts[chosen[task_id]]):
            figures.states[state] += n
            if state in ("open", "disputed"):
                figures.oldest = min(figures.oldest or since, since)
            if overruled is not None and needs_person and not spot_check:
                figures.flagged[overruled] += n

    for retired in session.scalars(select(RetiredCount).where(RetiredCount.task_id.in_(chosen))):
        for figures in (whole, parts[chosen[retired.task_id]]):
            figures.states[retired.state] += retired.items

    rates = {each: read_rates(session, each) for each in parts}
    whole.audit_error = measure(sum((x.tally for x in rates.values()), Tally())).error
    for each, figures in parts.items():
        figures.audit_error = rates[each].newest.error
        compared = select(Item.ballots).where(Item.task_id == each.id, Item.ballots.is_not(None))
        latest = compared.order_by(Item.changed_at.desc()).limit(AGREEMENT_ITEMS)
        units = [list(map(tuple, ballots)) for ballots in session.scalars(latest)]
        figures.alpha, figures.alpha_items = krippendorff_alpha(units), len(units)
        if len(parts) == 1:  # tasks do not share labels, so α cannot be pooled
            whole.alpha, whole.alpha_items = figures.alpha, figures.alpha_items
    return Overview(whole, parts, rates)


def decisions_by_day(session: Session) -> list[tuple[datetime, int]]:
    """Labels and rulings given in the whole queue on each of the last DAYS days, in UTC."""
    today = now().replace(hour=0, minute=0, second=0, microsecond=0)
    days = [today - timedelta(days=back) for back in reversed(range(DAYS))]
    kinds = ("label", "ruling")
    undone = Counter(x.created_at.date() for x in _undone(session, days[0]) if x.kind in kinds)
    given = select(func.count()).where(Decision.kind.in_(kinds), Decision.part_of.is_(None))
    counts = [
        given.where(Decision.created_at >= day, Decision.created_at < day + timedelta(days=1))
        for day in days
    ]
    return [
        (day, (session.scalar(count) or 0) - undone[day.date()])
        for day, count in zip(days, counts, strict=True)
    ]


def pace(session: Session) -> list[Pace]:
    """Each person's part in the queue's latest PACE_DECISIONS labels, less those undone."""
    latest = session.execute(
        select(Decision.id, Decision.user_id, Decision.seconds, Decision.created_at)
        .where(Decision.kind == "label", Decision.part_of.is_(None))
        .order_by(Decision.created_at.desc())
        .limit(PACE_DECISIONS)
    ).all()
    undone = {x.id for x in _undone(session, latest[-1].created_at)} if latest else set()
    seconds = defaultdict(list)
    for label in latest:
        if label.id not in undone:
            seconds[label.user_id].append(label.seconds or 0.0)
    people = [
        Pace(user.name, len(seconds[user.id]), statistics.median(seconds[user.id]))
        for user in session.scalars(select(User).where(User.id.in_(seconds)))
    ]
    return sorted(people, key=lambda person: (-person.decisions, person.name))


def _undone(session: Session, since: datetime) -> Sequence[AnyRow]:
    """The decisions that were taken back since then."""
    undo = aliased(Decision)
    recent = select(undo.undoes).where(undo.kind == "undo", undo.created_at >= since)
    columns = select(Decision.id, Decision.kind, Decision.created_at)
    return session.execute(columns.where(Decision.id.in_(recent), Decision.part_of.is_(None))).all()


def runs(session: Session, task: Task | None, limit: int = 10) -> list[tuple[Run, str]]:
    """The latest runs, each with its task's name."""
    latest = select(Run, Task.name).join(Task).order_by(Run.id.desc()).limit(limit)
    if task:
        latest = latest.where(Run.task_id == task.id)
    return [(run, name) for run, name in session.execute(latest)]


def as_json(session: Session, task: Task | None = None) -> dict[str, Any]:
    """What `secondlook stats --json` prints."""
    found = overview(session, task)
    return found.whole.as_json() | {
        "tasks": {
            each.name: figures.as_json()
            | {"alpha": figures.alpha, "alpha_items": figures.alpha_items}
            | found.rates[each].as_json()
            | {"guarantee": standing_of(session, each).as_json()}
            for each, figures in found.parts.items()
        },
        "live": live_status(session, task.id if task else None),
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
