"""What `learn` tells a lead: what is guaranteed, how much is accepted, and what to do next."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress

from harness_plugin.calibration.calibrator import Fit
from harness_plugin.calibration.costs import about
from harness_plugin.calibration.fitting import unseen_labels_warning
from harness_plugin.calibration.limits import Limit, percent
from harness_plugin.learning.outlook import Outlook
from harness_plugin.learning.stored_task import StoredTask

_PURPOSE = {
    "start": "They are a random start.",
    "teaching": "They include those that teach the model most.",
    "testing": "They were drawn at random, so please skip none.",
}
_NOTABLE_MISSES = (5, 0.25)
"""A label without a limit is named where so many examples show so large a share of it missed."""
_NAMED = 3
_MANY_LABELS = 3000
"""Where a proof takes more, a cheaper limit is named."""
_FEWEST_TO_TELL = 50
"""An error rate is told from no fewer accepted texts."""


@dataclass(frozen=True, kw_only=True)
class Report:
    task: StoredTask
    outlook: Outlook
    fit: Fit
    accepted_share: float
    require_guarantee: bool
    pinned: bool
    own_routes: bool
    """Whether the items keep the routes of their lines."""
    opened: int
    closed: int
    serve_command: str


def sentences(report: Report) -> Iterator[str]:
    outlook = report.outlook
    taught, tested = len(outlook.step.teaching.rows), outlook.step.tested
    rest = outlook.labels - taught - tested
    waiting = f", {rest:,} in reserve" if rest > 0 else ""
    uses = f" ({taught:,} teach, {tested:,} test{waiting})" if outlook.labels else ""
    yield f"{report.task.name}: {len(report.task.rows):,} texts, {outlook.labels:,} verdicts{uses}."
    yield from _news(report)
    yield from _guarantee(report)
    yield from _what_gets_through(outlook)
    yield from _warnings(report)
    if outlook.limits and not outlook.step.promised and not report.pinned:
        yield from _prospects(outlook)
    yield from _next_step(report)


def _news(report: Report) -> Iterator[str]:
    news = report.outlook.step.news
    if news.ended_by:
        yield (
            f"The earlier guarantee has ended, because {' and '.join(news.ended_by)} changed. "
            "Every verdict is kept, and serves for the next one."
        )
    if (watch := news.withdrawn) and watch.limit:
        seen = "accepted texts were wrong"
        if watch.limit.label is not None:
            seen = f"{watch.limit.label!r} texts were accepted under another label"
        yield (
            f"The guarantee is withdrawn. In the audit sample of the newer texts, {watch.losses:,} "
            f"of {watch.examples:,} {seen}, and the limit is {percent(watch.limit.share)}. The "
            "texts have probably changed, so the test starts again on the newer ones."
        )
    if news.narrowed:
        yield "Some of the test's verdicts have changed, so less is proven than before."
    elif not (news.ended_by or news.withdrawn or report.fit.guarantee or report.own_routes):
        current = compress(report.task.rows, report.outlook.sides.current)
        if any(row.promised for row in current):
            yield "The items were routed under a guarantee, and this run's routing replaces it."


def _guarantee(report: Report) -> Iterator[str]:
    fit, limits, step = report.fit, report.outlook.limits, report.outlook.step
    if fit.guarantee:
        yield f"Guaranteed: with {fit.guarantee.limits}. In the test, {fit.guarantee.counts()}."
        if limits and not step.promised:
            yield f"The aim, which is not proven yet, is that, with {limits}."
    elif limits:
        yield f"Nothing is guaranteed yet. The aim is that, with {limits}."
    else:
        yield "Nothing is guaranteed, as no limit is set. Set one with --max-error or --max-miss."
    share = f"{report.accepted_share:.0%} of the texts"
    if fit.guarantee:
        yield f"Calibrator {fit.digest} accepts {share} under that guarantee. People get the rest."
    elif report.require_guarantee:
        yield "This task accepts nothing without a guarantee, so every text goes to a person."
    elif report.own_routes:
        yield f"The items keep the routes that they came with, which accept {share}."
    elif limits:
        yield f"Meanwhile {share} are accepted without one. --require-guarantee stops that."
    else:
        yield f"Routing accepts {share}."
    if report.pinned:
        yield f"A lead chose {fit.digest}. `secondlook calibrators use newest` ends that."
    if fit.guarantee and step.watch.audited:
        verdict = "shows too many mistakes, which may be chance" if step.watch.suspicious else ""
        yield (
            f"The audit sample of later texts ({step.watch.audited:,} verdicts) "
            f"{verdict or 'gives no reason to withdraw it'}."
        )


def _what_gets_through(outlook: Outlook) -> Iterator[str]:
    """What the limits leave open, since a low error rate can hide most of a rare label."""
    router, limits = outlook.step.router, outlook.limits
    if not router.proven and (limits or not router.draft.calibrated):
        return
    sample = outlook.uniform(router.draft)
    wrong, accepted = sample.outcomes(router.rule, None)
    if limits.max_error is None and accepted >= _FEWEST_TO_TELL:
        yield (
            f"Errors have no limit: in a random sample, {wrong:,} of {accepted:,} accepted texts "
            f"were wrong ({wrong / accepted:.1%})."
        )
    fewest, share = _NOTABLE_MISSES
    missed = [
        (misses / examples, misses, examples, label)
        for label in outlook.items.labels
        for misses, examples in [sample.outcomes(router.rule, label)]
        if label not in limits.max_miss and examples >= fewest and misses >= share * examples
    ]
    for _, misses, examples, label in sorted(missed, reverse=True)[:_NAMED]:
        yield (
            f"Take care: in a random sample, {misses:,} of {examples:,} {label!r} texts were "
            f"accepted under another label. {Limit(label, 0.2).option} would limit that."
        )


def _warnings(report: Report) -> Iterator[str]:
    task, outlook = report.task, report.outlook
    if examples := outlook.draft.examples:
        seen = [
            label for label, count in zip(outlook.items.labels, examples, strict=False) if count
        ]
        yield from unseen_labels_warning(report.fit, seen)
    if outlook.limits and (curated := int(outlook.sides.curated.sum())):
        yield (
            f"{curated:,} texts are from files with imported labels, and cannot prove a limit. "
            "If they are a random sample of your texts, import the labels again with --uniform."
        )
    if task.others:
        verdicts = sum(row.verdict is not None for row in task.others)
        yield (
            f"{len(task.others):,} other texts, {verdicts:,} of them with verdicts, were scored "
            "with another model, prompt or settings, and are left as they are. Score them again "
            "so that they count."
        )
    if task.unread:
        yield f"The evidence is damaged, and was ignored, in {len(task.unread):,} of the lines."
    rows, present = outlook.items.rows_of(outlook.step.state.order)
    if disputed := int(outlook.items.disputed[rows[present]].sum()):
        yield f"Disputed texts count against the test until a lead rules. It has {disputed:,}."


def _prospects(outlook: Outlook) -> Iterator[str]:
    step, limits = outlook.step, outlook.limits
    rare = outlook.too_rare(_MANY_LABELS)
    for limit, labels in rare:
        yield (
            f"{limit.label!r} texts are rare. The proof needs at least "
            f"{outlook.fewest_examples(limit):,} of them, which may take {about(labels)} random "
            "labels, however good the model is. A looser limit needs fewer."
        )
    if step.out_of_reach and rare:
        yield "That looks out of reach."
        yield from outlook.costs.advice(limits) if outlook.costs else []
        return
    if step.out_of_reach:
        yet = "so far " if step.to_teach else ""
        yield f"That looks out of reach {yet}for this model: its surest answers fail too often."
        advice = outlook.costs.advice(limits) if outlook.costs else []
        yield from advice or ["A better prompt or model would help most."]
        if step.to_teach:
            yield "It is still learning, so review the next labels before you loosen a limit."
        return
    if (needed := step.labels_needed()) is not None:
        yield f"The guarantee should take {about(needed)} more labels."
    elif needed := step.fewest_labels():
        yield f"The guarantee will take {about(needed)} more labels at best, and perhaps far more."
    elif rare:
        yield "More labels will tell whether that is within reach."
    elif step.forecast:
        yield "That is probably out of reach for this model. More labels will tell."
    else:
        fewest = [
            f"{outlook.fewest_examples(x):,} " + (f"{x.label!r}" if x.label else "accepted")
            for x in limits.each()
        ]
        teach = f", after {step.to_teach:,} more that teach" if step.to_teach else ""
        yield (
            "It is too early to say how many labels that takes. The test needs enough random ones "
            f"to hold at least {' and '.join(fewest)} texts{teach}."
        )
    if step.forecast and outlook.costs and (needed is None or needed > _MANY_LABELS):
        yield from outlook.costs.advice(limits)
    if needed and needed - step.to_teach > outlook.untested_texts and step.stage != "done":
        yield f"Only {outlook.untested_texts:,} texts are left to test on, so score more of them."


def _next_step(report: Report) -> Iterator[str]:
    outlook, step = report.outlook, report.outlook.step
    if report.opened or report.closed:
        yield f"Items opened for review: {report.opened:,}. Closed as accepted: {report.closed:,}."
    if step.promised and step.stage == "testing" and step.forecast and not report.pinned:
        more = max(step.forecast.texts, len(step.asked))
        if (share := step.forecast.accepted([more])[0]) > report.accepted_share:
            yield f"More labels are optional: {about(more)} should raise that share to {share:.0%}."
    if len(step.asked):
        yield (
            f"Next: review the {len(step.asked):,} items that are now first in the queue "
            f"(`{report.serve_command}`), and run `secondlook learn` again. {_PURPOSE[step.stage]}"
        )
    elif outlook.wants_texts:
        aim = "accept more" if step.promised else "go on"
        yield f"No text is left to test on. To {aim}, score more texts and run this again."
    elif step.promised:
        yield (
            "No more labels are needed. Keep reviewing the audit sample of new texts, and run "
            "`secondlook learn` now and then: it withdraws the guarantee if they drift."
        )
    elif outlook.items.offers == "nothing" and not outlook.limits:
        yield "These lines have neither evidence nor `probs`, so there is nothing to fit."
    else:
        yield "No labels are asked for."
