"""Adds the new verdicts to what `learn` remembers, each exactly once."""

from collections.abc import Mapping, Sequence

import numpy as np

from harness_plugin.calibration.risk_control.proof import Entry, Labels, renamed
from harness_plugin.learning.models import expected, is_forced, reliability_of
from harness_plugin.learning.state import Period, State
from harness_plugin.pipeline.queueing.learned_task import ItemView, Proposed, QueuedTask, proposals
from review_queue.contract.limits import Limit


def entry_of(row: Proposed, task: QueuedTask) -> Entry:
    verdicts = tuple(map(tuple, row.verdicts or ()))
    return Entry(tuple(row.labels), row.rate, verdicts).renamed(task.today)


def count_verdicts(task: QueuedTask, state: State, items: Sequence[ItemView]) -> None:
    """In one transaction with the state."""
    sample, period, proposed = set(state.calibration.sample), state.period, {}
    for item in items:
        verdict = renamed(item.verdict or (), task.today)
        state.verdicts += item.counted is None and item.copy_of is None
        if item.was_read:
            for found in (state.found, *([period.found] if period else [])):
                found[verdict] += 1
                if item.counted:
                    found[renamed(item.counted, task.today)] -= 1
        if item.counted is None and (item.audit or item.id in sample):
            state.calibration.sampled[verdict] += 1
        if item.proposal and item.verdict_origin != "suggested":
            proposed[item.proposal] = (renamed(item.answer, task.today), verdict)
    verdicts = _revised(task, period, proposed) if period else {}
    with task.changing(state) as session:
        proposals.record(session, task.id, items, verdicts)


def count_edited_audits(task: QueuedTask, state: State) -> None:
    found = task.read(proposals.decided_before_edits)
    news = {number: ((), renamed(verdict, task.today)) for number, verdict in found.items()}
    if state.period and (verdicts := _revised(task, state.period, news)):
        with task.changing(state) as session:
            proposals.record(session, task.id, [], verdicts)


def _revised(
    task: QueuedTask, period: Period, news: Mapping[int, tuple[Labels, Labels]]
) -> dict[int, tuple[Labels, ...]]:
    """From each proposal's labels and new verdict, all of its verdicts. Mends the totals too."""
    numbers = [number for number in news if number >= period.first]
    stored, verdicts = task.read(proposals.numbered, numbers), {}
    for number in numbers:
        labels, verdict = news[number]
        old = entry_of(stored[number], task) if number in stored else Entry(labels)
        new = old._replace(verdicts=tuple(sorted({*old.verdicts, verdict})))
        if number <= period.proven:
            period.entries[old] -= 1
            period.entries[new] += 1
        verdicts[number] = new.verdicts
    return verdicts


def observe(state: State, items: Sequence[ItemView], limits: Sequence[Limit]) -> None:
    """Compare the verdicts with what a model said before they could teach it."""
    known = state.calibration
    items = [
        item
        for item in items
        if item.calibrator in known.calibrators and item.chances and not is_forced(item)
        if item.counted is None and item.was_read
    ]
    for limit, chances in zip(limits, expected(items, limits, known).chances, strict=True):
        outcomes = [_outcome(limit, item.answer, item.verdict or []) for item in items]
        reliability_of(known, limit).observe(chances, np.array(outcomes, bool))


def _outcome(limit: Limit, answer: list[str], verdict: list[str]) -> bool:
    return limit.concerns(verdict) if limit.label else not set(answer) <= set(verdict)
