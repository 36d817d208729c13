"""How a task stands after a run of `learn`."""

from collections import Counter
from datetime import UTC, datetime

from harness_plugin.calibration.risk_control import controller
from harness_plugin.calibration.risk_control.proof import AUDITS, LOST
from harness_plugin.learning.proving import Proven
from harness_plugin.learning.state import Period, State
from harness_plugin.learning.steering import Course, Items
from harness_plugin.pipeline.queueing.learned_task import QueuedTask
from review_queue.contract.limits import Limit
from review_queue.contract.progress import LimitProgress, Point, Progress, Stage

_ERROR_SHARES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3)
_MISS_SHARES = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5)
_PLANNED_DAYS = 30
_MOST_POINTS = 120


def progress_of(
    task: QueuedTask,
    state: State,
    period: Period,
    proven: Proven,
    items: Items,
    course: Course,
    *,
    asked: int,
    audits: int,
) -> Progress:
    counts, plan, moment = task.counts(), course.plan, datetime.now(UTC)
    decisions = None
    if plan and task.is_stream:
        decisions = (1 - plan.share_of_new) * task.texts_a_day
    elif not task.is_stream:
        unseen = len(items.held) + len(course.safe) * (1 - course.rate)
        decisions = max(counts["open"] - unseen * (not task.waived), 0)
    progress = Progress(
        at=moment,
        stage=course.stage,
        confidence=period.confidence,
        limits=[_limit(task, period, proven, items, course, x) for x in range(len(period.limits))],
        harmless=task.limits.harmless or state.harmless,
        harmless_found=not task.limits.harmless and state.harmless is not None,
        since=period.began,
        until=proven.until,
        covered=period.proof.covered,
        ahead=proven.ahead,
        earlier=period.earlier,
        texts=counts.total(),
        accepted=counts["accepted"],
        held=(len(items.held) + len(course.safe)) * (not task.waived),
        verdicts=state.verdicts,
        asked=asked,
        audits=audits,
        stale=sum(item.chances == {} for item in items.pool),
        accepted_share=course.share,
        audit_rate=course.rate if course.rule else None,
        texts_a_day=task.texts_a_day if task.is_stream else None,
        decisions=decisions and decisions * task.decisions_for_a_text,
        budget=task.limits.budget,
    )
    bounds = [(x.limit, x.bound) for x in progress.limits if x.bound is not None]
    history = task.progress.history if task.progress else []
    history = history[::2] if len(history) >= _MOST_POINTS else history
    progress.history = [*history, Point(at=moment, no_person=progress.no_person, bounds=bounds)]
    return progress


def _limit(
    task: QueuedTask, period: Period, proven: Proven, items: Items, course: Course, row: int
) -> LimitProgress:
    limit, entries = period.limits[row], period.entries + Counter(proven.window)
    decided = Counter({entry: count for entry, count in entries.items() if entry.verdicts})
    tally = period.claims[row].tally(decided)
    texts, fewest = course.too_few.get(limit, (None, None))
    volume = _PLANNED_DAYS * task.texts_a_day if task.is_stream else items.texts
    known = course.stage != Stage.STARTING and items.typical and period.found.total()
    return LimitProgress(
        limit=limit,
        bound=proven.bounds.get(limit.subject),
        expected=course.plan.bounds[row] if course.plan else None,
        audits=round(tally[AUDITS]),
        losses=round(tally[LOST]),
        above=any(x.subject == limit.subject for x in proven.alarms),
        texts=texts,
        fewest=fewest,
        costs=_costs(course.outlook, row, limit, volume) if known else {},
    )


def _costs(outlook: controller.Outlook, row: int, limit: Limit, texts: float) -> dict[float, float]:
    shares = sorted({*(_MISS_SHARES if limit.label else _ERROR_SHARES), limit.share})
    plans = (outlook.afresh(row, limit._replace(share=x), texts).plan() for x in shares)
    return {x: 1 - plan.share if plan else 1 for x, plan in zip(shares, plans, strict=True)}
