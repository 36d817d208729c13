"""The form in which a lead sets a task's limits, in per cent."""

from typing import NamedTuple

from flask import request

from review_queue.dashboard.guarantee import Guarantee, as_percent
from review_queue.db.models import Learning
from review_queue.errors import QueueError, quoted

_ERROR = "max_error"


class Field(NamedTuple):
    name: str
    """It holds a label's position, since a browser may change the label's own characters."""
    label: str | None
    value: str


def labels_of(guarantee: Guarantee) -> list[str]:
    return list(dict.fromkeys([*guarantee.rates.labels, *guarantee.limited_labels]))


def stored(learning: Learning, labels: list[str]) -> dict[str, object]:
    """What the form is made from, so that a stale one can be refused."""
    return {"limits": learning.limits, "labels": labels}


def fields(guarantee: Guarantee) -> list[Field]:
    """That for errors, and then one for each label's misses."""
    values = {label: as_percent(x).removesuffix("%") for label, x in guarantee.wanted.items()}
    named = _names(labels_of(guarantee))
    return [Field(name, label, values.get(label, "")) for label, name in named.items()]


def sent(labels: list[str]) -> tuple[float | None, dict[str, float]]:
    """The limit on errors, and the miss limits. An empty field sets none."""
    typed = {label: request.form.get(name, "").strip() for label, name in _names(labels).items()}
    shares = {label: _share(text) for label, text in typed.items() if text}
    return shares.get(None), {label: x for label, x in shares.items() if label is not None}


def _names(labels: list[str]) -> dict[str | None, str]:
    return {None: _ERROR, **{label: f"max_miss_{n}" for n, label in enumerate(labels)}}


def _share(percent: str) -> float:
    try:
        return round(float(percent.removesuffix("%").replace(",", ".")) / 100, 12)
    except ValueError:
        raise QueueError(
            f"{quoted(percent)} is not a number. Give a limit in per cent, such as 5."
        ) from None
