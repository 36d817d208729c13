"""An item as one person is shown it: only what they may see, read in one statement."""

import json
from dataclasses import dataclass
from typing import Any

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session, aliased

from review_queue.db.columns import Id
from review_queue.db.models import Appeal, Draft, Guidelines, Item, ItemText, Prediction, Task
from review_queue.db.predictions import decode_line
from review_queue.review import reasons, tickets
from review_queue.review.tickets import Ticket
from review_queue.tasks import settings

_ITEM, _TASK, _ROUND = (bindparam(name, type_=Id) for name in ("item", "task", "round"))
_ANY_VERSION = aliased(Guidelines)
_IN_FORCE = (
    select(_ANY_VERSION.id).where(_ANY_VERSION.task_id == _TASK).order_by(_ANY_VERSION.id.desc())
)
_LINE = select(Prediction.line).where(
    Prediction.item_id == _ITEM, Prediction.run_id == bindparam("run", type_=Id)
)
_FIELDS = select(ItemText.fields).where(ItemText.item_id == _ITEM)
_APPEAL = select(Appeal.reason).where(Appeal.item_id == _ITEM, Appeal.round == _ROUND)
_PARTS = (
    select(Task, Guidelines, Draft)
    .add_columns(*(part.limit(1).scalar_subquery() for part in (_LINE, _FIELDS, _APPEAL)))
    .select_from(Task)
    .outerjoin(Guidelines, Guidelines.id == _IN_FORCE.limit(1).scalar_subquery())
    .outerjoin(
        Draft,
        (Draft.user_id == bindparam("user")) & (Draft.item_id == _ITEM) & (Draft.round == _ROUND),
    )
    .where(Task.id == _TASK)
)


@dataclass(frozen=True, kw_only=True)
class ShownItem:
    item: Item
    task: Task
    prediction: dict[str, Any]
    """It is empty if the item has been purged."""
    context: dict[str, str]
    """The fields that a lead chose, and no others, since one of them may hold the answer."""
    appeal: str | None
    """The author's reason, if an appeal began this round."""
    guidelines: Guidelines | None
    draft: Draft | None
    ticket: Ticket

    @property
    def labels(self) -> list[str]:
        return self.prediction.get("labels", [])

    @property
    def takes_several(self) -> bool:
        return takes_several(self.task, self.prediction)

    @property
    def signed(self) -> str:
        return tickets.sign(self.ticket)

    @property
    def reason(self) -> str:
        return reasons.in_words(self.item, appealed=self.appeal is not None)


def show(session: Session, item: Item, user_id: int, *, with_guess: bool = False) -> ShownItem:
    keys = {"item": item.id, "task": item.task_id, "run": item.run_id, "round": item.round}
    task, guidelines, draft, line, fields, appeal = session.execute(
        _PARTS, keys | {"user": user_id}
    ).one()
    prediction = decode_line(line, task) | _routing(item) if line else {}
    return ShownItem(
        item=item,
        task=task,
        prediction=prediction,
        context=_context(fields or {}, settings.shown_columns(task, prediction)),
        appeal=appeal,
        guidelines=guidelines,
        draft=draft,
        ticket=tickets.issue(
            item,
            user_id,
            prediction.get("labels", []),
            guidelines_id=guidelines.id if guidelines else None,
            guess_visible=with_guess or task.show_guess,
        ),
    )


def takes_several(task: Task, prediction: dict[str, Any]) -> bool:
    return bool(prediction.get("multi_label")) if task.multi_label is None else task.multi_label


def _routing(item: Item) -> dict[str, Any]:
    """The model's answer as the item has it, since `learn` may have replaced the line's."""
    method = {"method": item.method} if item.rerouted else {}
    return {"label": item.label, "confidence": item.confidence} | method


def _context(fields: dict[str, Any], chosen: list[str]) -> dict[str, str]:
    values = {name: fields.get(name) for name in chosen}
    return {
        name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for name, value in values.items()
        if value not in (None, "")
    }
