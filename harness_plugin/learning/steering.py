"""Turns the controller's plan into a rule, the texts to propose now, and the ones to ask for."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from harness_plugin.calibration.risk_control import controller
from harness_plugin.calibration.risk_control.controller import Outlook, Plan
from harness_plugin.calibration.risk_control.proof import Entry, part_of_period, renamed
from harness_plugin.calibration.rules import Rule
from harness_plugin.core.settings import Settings
from harness_plugin.learning.models import expected, is_forced
from harness_plugin.learning.proving import Proven, has_coins
from harness_plugin.learning.state import Period, State
from harness_plugin.pipeline.queueing.learned_task import ItemView, QueuedTask
from review_queue.contract.limits import Limit
from review_queue.contract.progress import Stage

_NEARLY_ALL = 0.9
"""Of the first random sample. A few texts that nobody can decide must not hold everything up."""
_TAUGHT = 5000
"""With this many verdicts, a model is not expected to improve much more."""
_AUDITS_AT_ONCE = 250
_FEWEST_ASKED = 25


@dataclass(frozen=True, kw_only=True)
class Items:
    """A task's open items, and some that are typical of it."""

    pool: list[ItemView]
    """Not proposed, and for `learn` to route."""
    begun: list[ItemView]
    """Asked for, and still short of a decision."""
    audits: list[ItemView]
    held: list[ItemView]
    """Both are proposed, and in that order."""
    typical: list[ItemView]
    texts: int


@dataclass(kw_only=True)
class Course:
    stage: Stage
    outlook: Outlook
    plan: Plan | None = None
    rule: Rule | None = None
    share: float = 0
    """Of typical texts, what the rule accepts."""
    rate: float = 1
    room: int = 0
    safe: list[ItemView] = field(default_factory=list)
    """The texts of the pool that are to be accepted, the safest first."""
    proposed: int = 0
    """How many of them are proposed now."""
    reviews: list[ItemView] = field(default_factory=list)
    """What to ask for beside the audits, the most useful first."""
    too_few: dict[Limit, tuple[int, int]] = field(default_factory=dict)
    """About how many texts a limit concerns, and how many a proof takes."""


def draw_sample(state: State, candidates: Sequence[ItemView], texts: int) -> None:
    """Keep up the random sample with which a model starts, and note when it is decided."""
    known = state.calibration
    if known.started:
        return
    size = min(max(texts // 8, controller.SAMPLE[0]), controller.SAMPLE[1])
    waiting = {item.id for item in candidates}
    known.sample = [x for x in known.sample if x in waiting]
    lacking = size - known.sampled.total()
    others = sorted(waiting - set(known.sample))
    known.sample += random.sample(others, min(max(lacking - len(known.sample), 0), len(others)))
    if lacking <= (1 - _NEARLY_ALL) * size:
        known.started, known.sample = True, []
        verdict, count = known.sampled.most_common(1)[0]
        if state.harmless is None and len(verdict) == 1 and count > known.sampled.total() / 2:
            state.harmless = verdict[0]


def steer(
    task: QueuedTask, state: State, period: Period, proven: Proven, items: Items, *, learns: bool
) -> Course:
    """`learns` is whether verdicts can improve the model."""
    sample = set(state.calibration.sample)
    free = [x for x in items.pool if not is_forced(x) and x.id not in sample]
    outlook = _outlook(task, state, period, proven, items, free)
    allowance = _allowance(task, period, outlook)
    if not (period.claims and has_coins(task, period)):
        outlook = outlook.staked(period.limits, part := part_of_period(period.number))
        if allowance is not None:  # The stakes should suit what the budget can prove.
            claims = controller.steer(outlook, allowance)[0].proof.claims
            outlook = outlook.staked([claim.limit for claim in claims], part)
    outlook = outlook.with_limits(period.limits)
    course = Course(stage=Stage.STARTING, outlook=outlook)
    if period.limits and state.calibration.started and items.typical:
        course.outlook, course.plan = controller.steer(outlook, allowance)
    period.claims = course.outlook.proof.claims
    if not course.plan and not task.is_stream:
        course.too_few = _too_few(outlook, items.texts, started=state.calibration.started)
    order = [free[row] for row in course.outlook.order]

    if plan := course.plan:
        course.stage, course.safe, course.rate = Stage.STEERING, order[: plan.accepted], plan.rate
        course.rule = _rule(period.limits, plan.cutoffs)
    elif course.too_few:
        course.stage = Stage.TOO_FEW
    elif state.calibration.started:
        hopeful = period.limits and learns and state.verdicts < _TAUGHT
        course.stage = Stage.TEACHING if hopeful else Stage.OUT_OF_REACH
    if task.waived and not plan:
        _by_review_rate(task, course, free, items.typical)
    safe = {item.id for item in course.safe}
    doubtful = [item for item in reversed(order) if item.id not in safe]
    course.proposed = _to_propose(task, state, course, items, len(doubtful), learns=learns)
    course.reviews = _reviews(task, course, items, doubtful, sample)
    if not task.is_stream and state.calibration.started and not task.waived:
        _look_ahead(course, period, items)
    if course.plan and not proven.alarms:
        audits = [entry for entry in proven.window if entry.rate and entry.verdicts]
        course.room = controller.room(period.proof, course.plan, audits, proven.ahead)
    if course.plan and len(typical := outlook.typical):
        course.share = float(
            ((course.plan.cutoffs >= typical.doubts.T).all(axis=1) & ~typical.forced).mean()
        )
    if course.rule:
        period.lowest_rate = min(period.lowest_rate, course.rate)
    return course


def _outlook(
    task: QueuedTask,
    state: State,
    period: Period,
    proven: Proven,
    items: Items,
    free: list[ItemView],
) -> Outlook:
    limits, known = period.limits, state.calibration
    entries = period.entries + Counter(proven.window)
    rates = [item.sample_rate or 1 for item in items.audits]
    answers = (renamed(item.answer, task.today) for item in items.audits)
    least, so_far = task.audit_rate or 0, entries.total() + period.found.total()
    return Outlook(
        proof=period.proof,
        open=expected(free, limits, known),
        typical=expected(items.typical, limits, known),
        horizon=controller.horizon(so_far, task.texts_a_day) * task.is_stream,
        entries=entries - Counter(map(Entry, answers, rates)),
        waiting=expected(items.audits, limits, known),
        waiting_rates=rates,
        rates=sorted({min(max(rate, least), 0.99) for rate in controller.RATES}),
    )


def _allowance(task: QueuedTask, period: Period, outlook: Outlook) -> float | None:
    """The texts that the budget lets people decide, of those planned for. A file is one day's."""
    if not task.limits.budget:
        return None
    budget = task.limits.budget / task.decisions_for_a_text
    if task.is_stream:
        return budget * outlook.horizon / task.texts_a_day
    return budget - period.found.total() - len(outlook.waiting)


def _too_few(outlook: Outlook, texts: int, *, started: bool) -> dict[Limit, tuple[int, int]]:
    found, proof = {}, outlook.proof
    for claim, chances in zip(proof.claims, outlook.open.corrected, strict=True):
        fewest = controller.fewest_texts(claim.limit, proof.delta(claim))
        if claim.limit.label is None:
            found[claim.limit] = (texts, fewest)
        elif started:  # Before that, the model's own probabilities say little.
            found[claim.limit] = (round(claim.found(proof.found) + chances.sum()), fewest)
    return {limit: pair for limit, pair in found.items() if pair[0] < pair[1]}


def _rule(limits: Sequence[Limit], cutoffs: Sequence[float]) -> Rule:
    threshold, by_label, floors = 0.0, {}, {}
    for limit, cutoff in zip(limits, cutoffs, strict=True):
        lowest = max(1 - cutoff - 1e-12, 0)
        if limit.label is None:
            threshold = lowest
        elif limit.harmless:
            floors[limit.label] = lowest
        else:
            by_label[limit.label] = cutoff
    return Rule(threshold=threshold, cutoffs=by_label, floors=floors)


def _by_review_rate(
    task: QueuedTask, course: Course, free: list[ItemView], typical: list[ItemView]
) -> None:
    """Where no guarantee is required and none is in sight, the least confident are reviewed."""
    defaults = Settings()
    share = defaults.review_rate if task.review_rate is None else task.review_rate
    confidence = np.sort([item.confidence for item in typical])
    reviewed = int(np.ceil(round(share * len(confidence), 9)))
    course.rule = Rule(threshold=np.append(confidence, 1)[reviewed] if reviewed else 0)
    course.share = 1 - share
    course.rate = defaults.audit_rate if task.audit_rate is None else task.audit_rate
    course.safe = [item for item in free if item.confidence >= course.rule.threshold]


def _to_propose(
    task: QueuedTask, state: State, course: Course, items: Items, doubtful: int, *, learns: bool
) -> int:
    """A proposal cannot be taken back. So a file's texts are proposed in steps, which each profit
    from the audits before, and most of them after the reviews have taught the model."""
    count = len(course.safe)
    if task.is_stream or task.waived:
        return count
    done = sum(course.outlook.entries.values()) + len(items.audits)
    if learns and doubtful > _FEWEST_ASKED:
        taught = min(1.2 * state.verdicts / min(state.verdicts + doubtful, _TAUGHT), 1)
        count = min(count, int(taught**2 * (done + count)) - done)
    step = (_AUDITS_AT_ONCE - len(items.audits)) / course.rate + done / 4
    return max(min(count, int(step)), 0)


def _reviews(
    task: QueuedTask, course: Course, items: Items, doubtful: list[ItemView], sample: set[int]
) -> list[ItemView]:
    """The most doubtful texts teach most, and hold most of the harm that a miss limit counts."""
    if course.stage == Stage.STARTING:
        return [item for item in (*items.begun, *items.pool) if item.id in sample]
    waiting = items.held or (course.safe and not task.waived)
    if not waiting and course.stage != Stage.TEACHING:
        return []
    if not doubtful and not course.safe and not items.audits and not task.is_stream:
        doubtful = items.held[::-1]  # No proof covers them, so they need people after all.
    if not doubtful and course.stage == Stage.TEACHING:
        doubtful = [item for item in items.pool if item.chances]  # The model only guesses so far.
    # A part at a time, since a later plan may accept the rest. Without a plan, all are doubtful.
    parts = 8 if course.stage == Stage.TEACHING else 2
    return [*items.begun, *doubtful[: max(len(doubtful) // parts, _FEWEST_ASKED)]]


def _look_ahead(course: Course, period: Period, items: Items) -> None:
    """Once a file is done with, the rule is for the texts that may follow it."""
    if course.safe or course.reviews or items.held or items.audits:
        if course.stage != Stage.STEERING and period.proof.covered:
            course.stage = Stage.STEERING  # The last of the held texts are being settled.
        return
    if period.proof.covered:
        course.stage = Stage.FINISHED
        outlook = course.outlook.for_stream(controller.horizon(items.texts))
        if plan := controller.steer(outlook)[1]:
            course.plan, course.rate = plan, plan.rate
            course.rule = _rule(period.limits, plan.cutoffs)
    elif course.stage == Stage.TEACHING:
        course.stage = Stage.OUT_OF_REACH


def asked_items(audits: Sequence[int], reviews: Sequence[int], most: int) -> list[int]:
    """Both lists in their own order, but mixed, so that nobody can tell an audit by its place."""
    reviews = reviews[: max(most - len(audits), most // 4)]
    audits = audits[: most - len(reviews)]
    turns = [iter(audits)] * len(audits) + [iter(reviews)] * len(reviews)
    random.shuffle(turns)
    return [next(turn) for turn in turns]
