"""The form in which a lead sets a task's limits, in per cent, and its budget."""

from typing import NamedTuple

from flask import request

from review_queue.calibrators import history
from review_queue.calibrators.requests import Request
from review_queue.calibrators.standing import Standing
from review_queue.contract.limits import Limit, TaskLimits
from review_queue.errors import QueueError, quoted
from review_queue.wording import exact_percent


class Field(NamedTuple):
    name: str
    """It holds a label's position, since a browser may change the label's own characters."""
    limit: Limit
    value: str


def stored(standing: Standing) -> dict[str, object]:
    """What the form is made from, so that a stale one can be refused."""
    limits = [x.limit for x in standing.limits]
    budget = history.limits_of(standing.learning).budget
    return {"limits": [limits, budget], "labels": [x.limit.subject for x in fields(standing)]}


def fields(standing: Standing) -> list[Field]:
    """That for errors, that for the harmless label if there is one, and one for each label."""
    labels = dict.fromkeys([*standing.line.get("labels", ()), *standing.wanted.max_miss])
    named = {"max_error": Limit(None, 1)}
    if standing.harmless:
        named["max_let_through"] = Limit(standing.harmless, 1, harmless=True)
    named |= {f"max_miss_{n}": Limit(label, 1) for n, label in enumerate(labels)}
    shown = {x.limit.subject: exact_percent(x.limit.share)[:-1] for x in standing.limits}
    return [Field(name, limit, shown.get(limit.subject, "")) for name, limit in named.items()]


def sent(standing: Standing) -> Request:
    """An empty field sets no limit."""
    shares = {x.name: _share(request.form.get(x.name, "").strip()) for x in fields(standing)}
    misses = {x.limit.label: shares.pop(x.name) for x in fields(standing) if "miss" in x.name}
    budget = request.form.get("budget", "").replace(",", "").strip() or "0"
    if not (budget.isdecimal() and len(budget) < 10):
        raise QueueError(f"{quoted(budget)} is no budget. Give the decisions a day, such as 2900.")
    limits = shares | {
        "max_miss": {label: share for label, share in misses.items() if share < 1},
        "budget": int(budget) or None,
        "confidence": standing.wanted.confidence,
    }
    return Request(limits=TaskLimits.model_validate(limits), forget_limits=True)


def _share(percent: str) -> float:
    try:
        share = round(float(percent.removesuffix("%").replace(",", ".") or 100) / 100, 12)
    except ValueError:
        raise QueueError(
            f"{quoted(percent)} is not a number. Give a limit in per cent, such as 5."
        ) from None
    if not 0 < share <= 1:
        raise QueueError(
            f"A limit must lie between 0% and 100%, and {exact_percent(share)} does not."
        )
    return share
