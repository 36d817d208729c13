"""A task's recent decisions, and the verdicts among them that a lead should look at."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import exists, func, select
from sqlalchemy.orm import Session, aliased

from review_queue.db.columns import AnyRow, now
from review_queue.db.models import CurrentDecision, Decision, Item, ItemText, Report, Task
from review_queue.quality.people import Judgement

DECISIONS = 10_000
DAYS = 90
DOUBTS_SHOWN = 50
_REPORTS = 2_000
_SNIPPET = 240
# What each sign adds to the log-odds that a verdict is wrong. They only have to rank.
_SECOND_OPINION, _STANDS_OUT, _REPORT, _MOST_REPORTS = 3.0, 1.5, 2.0, 3
_WORTH_A_LOOK = 2.0
"""The model alone reaches this with a confidence of 88%."""
_UNDO = aliased(Decision)
_IS_RULED = (
    exists()
    .where(Decision.item_id == Item.id, Decision.round == Item.round)
    .where(Decision.kind + "" == "ruling")  # not by that index
    .where(~exists().where(_UNDO.item_id == Decision.item_id, _UNDO.undoes == Decision.id))
)


@dataclass(frozen=True)
class Doubt:
    item: Item
    text: str
    decisions: list[AnyRow]
    reports: int
    """Those that came after the verdict."""
    weight: float


def decisions(session: Session, task: Task) -> Sequence[AnyRow]:
    """The latest that count and whose text was read, oldest first."""
    is_current = exists().where(
        CurrentDecision.item_id == Decision.item_id, CurrentDecision.decision_id == Decision.id
    )
    latest = (
        select(Decision.user_id, Decision.item_id, Decision.labels, Decision.seconds)
        .add_columns(Item.label, Item.confidence, Item.verdict)
        .join(Item, Item.id == Decision.item_id)
        .where(Decision.kind == "label", Decision.created_at > now() - timedelta(days=DAYS))
        .where(Decision.part_of.is_(None), Item.task_id + 0 == task.id, is_current)
        .order_by(Decision.created_at.desc())
    )
    return session.connection().execute(latest.limit(DECISIONS)).all()[::-1]


def judgements(task: Task, rows: Sequence[AnyRow]) -> list[Judgement]:
    return [
        Judgement(x.user_id, x.item_id, tuple(task.current_labels(x.labels)), x.label) for x in rows
    ]


def doubts(
    session: Session, task: Task, rows: Sequence[AnyRow], standing_out: Collection[int]
) -> list[Doubt]:
    """The most doubtful first. A ruling ends a doubt, unless readers report the text again."""
    by_item = defaultdict(list)
    for row in rows:
        if row.verdict:
            by_item[row.item_id].append(row)
    weights = {item: _weight(task, some, standing_out) for item, some in by_item.items()}
    reports = _late_reports(session, task)
    wanted = {item for item, weight in weights.items() if weight >= _WORTH_A_LOOK} | reports.keys()
    found = session.execute(
        select(Item, func.substr(ItemText.text, 1, _SNIPPET, type_=ItemText.text.type), _IS_RULED)
        .join(ItemText)
        .where(Item.id.in_(wanted))
    )
    listed = []
    for item, text, is_ruled in found:
        weight = 0.0 if is_ruled or item.verdict_origin else weights.get(item.id, 0.0)
        weight = max(weight, 0.0) + _REPORT * min(reports[item.id], _MOST_REPORTS)
        if weight >= _WORTH_A_LOOK:
            listed.append(Doubt(item, text, by_item.get(item.id, []), reports[item.id], weight))
    return sorted(listed, key=lambda doubt: -doubt.weight)[:DOUBTS_SHOWN]


def _weight(task: Task, rows: list[AnyRow], standing_out: Collection[int]) -> float:
    first, *later = rows
    sure = min(max(first.confidence, 0.5), 0.99)
    weight = math.log(sure / (1 - sure)) if first.label and first.label not in first.verdict else 0
    for row in later:
        weight += _SECOND_OPINION * (-1 if task.current_labels(row.labels) == row.verdict else 1)
    return weight + _STANDS_OUT * (first.user_id in standing_out)


def _late_reports(session: Session, task: Task) -> Counter[int]:
    latest = select(Report.item_id, Report.created_at).order_by(Report.id.desc()).limit(_REPORTS)
    reports = latest.subquery()
    ruled_since = _IS_RULED.where(Decision.created_at > reports.c.created_at)
    late = (
        select(Item.id)
        .join(reports, reports.c.item_id == Item.id)
        .where(Item.task_id + 0 == task.id, Item.verdict.is_not(None))
        .where(reports.c.created_at > Item.changed_at, ~ruled_since)
    )
    return Counter(session.scalars(late))
