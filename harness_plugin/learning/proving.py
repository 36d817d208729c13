"""Keeps the period that the limits need, and extends its proof over the new proposals."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from harness_plugin.calibration.risk_control import controller
from harness_plugin.calibration.risk_control.proof import Entry, renamed
from harness_plugin.learning.counting import entry_of
from harness_plugin.learning.state import Period, State
from harness_plugin.pipeline.queueing.learned_task import Proposed, QueuedTask, proposals
from review_queue.contract.limits import Limit

_LONGEST_WINDOW = 20_000
"""Where no guarantee is required, older proposals join the totals whatever those then prove."""


@dataclass(frozen=True, kw_only=True)
class Proven:
    window: list[Entry]
    """The proposals beyond the proof."""
    ahead: int
    """How many of them were accepted at once."""
    until: datetime
    bounds: dict[tuple[str | None, bool], float]
    """By the subject of each limit. It is empty until a text is covered."""
    alarms: list[Limit]
    """The limits that the latest audits are clearly above."""

    def keeps(self, limits: Sequence[Limit]) -> bool:
        within = (self.bounds.get(limit.subject, 1) <= limit.share for limit in limits)
        return bool(limits) and not self.alarms and all(within)


def current_period(task: QueuedTask, state: State, limits: list[Limit]) -> Period:
    """The stored one with today's limits, or a new one where it cannot prove those."""
    period, confidence = state.period, task.limits.confidence
    if period is None or (task.restart_at and task.restart_at >= period.began):
        period = _begin(task, state)
    elif (limits, confidence) != (period.limits, period.confidence):
        if has_coins(task, period) and not _can_go_on(period, limits, confidence):
            period = _begin(task, state)
        period.claims = period.proof.with_limits(limits).claims
    elif not task.limits.budget:
        period.claims = period.proof.with_limits(limits).claims
    period.limits, period.confidence = limits, confidence
    return period


def has_coins(task: QueuedTask, period: Period) -> bool:
    """Until one is flipped, a period's claims may be chosen freely."""
    return task.read(proposals.latest_number) >= period.first


def _can_go_on(period: Period, limits: list[Limit], confidence: float) -> bool:
    """A new limit needs coins of its own. So does a tighter one that the past does not keep, or
    people would have to make up for a whole year."""
    proof = period.model_copy(update={"confidence": confidence}).proof.with_limits(limits)
    if len(proof.claims) < len(limits):
        return False
    old = {limit.subject: limit.share for limit in period.limits}
    return not +period.entries or all(
        proof.bound(claim, period.found) <= claim.limit.share
        for claim in proof.claims
        if claim.limit.share < old.get(claim.limit.subject, 1) or confidence > period.confidence
    )


def _begin(task: QueuedTask, state: State) -> Period:
    old, accepted = state.period, task.counts()["accepted"]
    if task.rules_changed_at and (old is None or task.rules_changed_at >= old.began):
        state.found = Counter()
    with task.changing(state) as session:
        last = task.shut_gate(session)
        state.period = Period(
            number=old.number + (last >= old.first) if old else 1,
            began=datetime.now(UTC),
            first=last + 1,
            proven=last,
            earlier=accepted,
        )
        if not accepted:  # Else the earlier verdicts belong with texts that this does not cover.
            state.period.found = state.found.copy()
        if old:
            proposals.forget_unseen(session, task.id, old.proven, last)
    return state.period


def prove(task: QueuedTask, state: State, period: Period) -> Proven:
    """Take in the proposals that the audits now cover. Held texts among them may be accepted."""
    moment, proof = datetime.now(UTC), period.proof
    rows = task.read(proposals.after, period.proven)
    # A held text that was edited or purged is never accepted, and earns nothing.
    rows = [x for x in rows if x.rate or x.verdicts or x.stands or x.accepted_after is not None]
    window = [entry_of(row, task) for row in rows]
    latest = task.read(proposals.latest_audits, period.first, max(controller.LATEST_AUDITS))
    audits = [entry_of(row, task) for row in latest] if task.is_stream else []
    alarms = controller.alarms(proof, audits)
    later = _later_verdicts(task, rows)
    count = proof.advance(window, later) if proof.claims and not alarms else 0
    if task.waived and (excess := len(window) - _LONGEST_WINDOW) > count:
        proof.take_in(window[count:excess])
        count = excess
    if count:
        before, period.proven = period.proven, rows[count - 1].number
        period.proven_rate = proof.proven_rate
        with task.changing(state) as session:
            proposals.forget_unseen(session, task.id, before, period.proven)

    ahead = [row for row in rows[count:] if row.accepted_after is not None]
    found = period.found - Counter(verdict for needs, verdict in later if needs > count)
    claims = proof.claims if proof.covered else []
    return Proven(
        window=window[count:],
        ahead=sum(not row.verdicts for row in ahead),
        until=ahead[0].created_at if ahead else moment,
        bounds={claim.limit.subject: proof.bound(claim, found) for claim in claims},
        alarms=alarms,
    )


def _later_verdicts(task: QueuedTask, rows: list[Proposed]) -> list[tuple[int, tuple[str, ...]]]:
    """A claim up to some moment may not count the harm that was found in texts which came later."""
    marks = [(x.accepted_after, n + 1) for n, x in enumerate(rows) if x.accepted_after is not None]
    return [
        (marks[bisect_left(marks, (item.id, 0)) - 1][1], renamed(item.counted or (), task.today))
        for item in (task.read(proposals.counted_after, marks[0][0]) if marks else ())
        if item.was_read
    ]
