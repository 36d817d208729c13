"""An item as one person is shown it, which holds only the fields that they may see."""

import json
from dataclasses import dataclass
from typing import Any

from sqlalchemy import bindparam, exists, func, select
from sqlalchemy.orm import Session, aliased

from review_queue.contract.routes import Reason
from review_queue.db.columns import AnyRow, Id
from review_queue.db.models import (
    Appeal,
    Arrival,
    Draft,
    Guidelines,
    Item,
    ItemText,
    NearCopy,
    Prediction,
    Task,
)
from review_queue.db.predictions import decode_line
from review_queue.pages.typesetting import without_padding
from review_queue.review import surroundings, tickets
from review_queue.review.tickets import Ticket
from review_queue.tasks import authors
from review_queue.verdicts.copies import context_of

_ITEM, _USER = bindparam("item", type_=Id), bindparam("user", type_=Id)
_ANY_VERSION, _NEWER = aliased(Guidelines), aliased(Prediction)
_IN_FORCE = select(func.max(_ANY_VERSION.id)).where(_ANY_VERSION.task_id == Item.task_id)
_IS_EDITED = exists().where(Arrival.key == Item.key, Arrival.task_id == Item.task_id)
_IS_HELD = Item.proposal.is_not(None) & (Item.reason == Reason.NO_GUARANTEE.value) & ~Item.asked
_COPY = aliased(Item)
_COPIES = (
    select(func.count())
    .where(_COPY.copy_digest == Item.copy_digest, _COPY.task_id + 0 == Item.task_id)
    .where(_COPY.id != Item.id, _COPY.verdict.is_(None))
    .scalar_subquery()
)
# Columns load much more quickly than objects do, and this runs for every item.
_PARTS = (
    select(
        *(Item.id, Item.key, Item.task_id, Item.run_id, Item.round, Item.state, Item.verdict),
        *(Item.votes, Item.changed_at, Item.label, Item.confidence, Item.method, Item.rerouted),
        *(Prediction.line, ItemText.fields, Appeal.reason.label("appeal")),
        *(Item.copy_digest, Item.author, Item.reports, NearCopy.group_id),
        _NEWER.line.label("newer_line"),
        _IS_EDITED.label("edit_waits"),
        _IS_HELD.label("is_held"),
        _COPIES.label("copies"),
        *(Draft.labels, Draft.note, Draft.edited_at),
        *(Guidelines.id.label("guidelines_id"), Guidelines.version, Guidelines.text),
    )
    .select_from(Item)
    .outerjoin(Prediction, (Prediction.item_id == _ITEM) & (Prediction.run_id == Item.run_id))
    .outerjoin(
        _NEWER,
        (_NEWER.item_id == _ITEM)
        & (_NEWER.run_id == Item.newest_run_id)
        & (Item.newest_run_id != Item.run_id),
    )
    .outerjoin(ItemText, ItemText.item_id == _ITEM)
    .outerjoin(NearCopy, NearCopy.item_id == _ITEM)
    .outerjoin(Appeal, (Appeal.item_id == _ITEM) & (Appeal.round == Item.round))
    .outerjoin(
        Draft, (Draft.user_id == _USER) & (Draft.item_id == _ITEM) & (Draft.round == Item.round)
    )
    .outerjoin(Guidelines, Guidelines.id == _IN_FORCE.correlate(Item).scalar_subquery())
    .where(Item.id == _ITEM)
)


@dataclass(frozen=True, kw_only=True)
class ShownItem:
    item: AnyRow
    """Its `id`, `key` and state, its number of `reports` and of undecided exact `copies`, and
    whether an `edit_waits` or it `is_held`. Nothing tells an audit from a doubtful item."""
    task: Task
    prediction: dict[str, Any]
    """It is empty if the item has been purged."""
    context: dict[str, str]
    """The fields that a lead chose, and no others, since one of them may hold the answer."""
    appeal: str | None
    """The author's reason, if an appeal began this round."""
    reports: list[AnyRow]
    author: authors.Record | None
    near_copies: list[surroundings.Member]
    guidelines: AnyRow | None
    """Those in force, with their `version` and `text`."""
    draft: AnyRow | None
    """This person's, with its `labels`, `note` and `edited_at`."""
    ticket: Ticket

    @property
    def labels(self) -> list[str]:
        return self.prediction.get("labels", [])

    @property
    def choices(self) -> tuple[tuple[str, str], ...]:
        """Each label with its synonyms."""
        synonyms = self.prediction.get("synonyms") or {}
        return tuple((label, " ".join(synonyms.get(label, ()))) for label in self.labels)

    @property
    def text(self) -> str:
        return without_padding(self.prediction.get("text", ""))

    @property
    def takes_several(self) -> bool:
        return takes_several(self.task, self.prediction)

    @property
    def changed_words(self) -> dict[str, list[str]]:
        return surroundings.changed_words(self.near_copies)

    @property
    def signed(self) -> str:
        return tickets.sign(self.ticket)


def show(
    session: Session, item_id: int, user_id: int, *, to_lead: bool = False, to_decide: bool = False
) -> ShownItem:
    """A lead's page has the guess and the author. The review page has the near-copies."""
    parts = session.connection().execute(_PARTS, {"item": item_id, "user": user_id}).one()
    task = session.get_one(Task, parts.task_id)
    prediction = decode_line(parts.line, task) | _routing(parts) if parts.line else {}
    # An item keeps its line once someone has acted on it, but a later run may hide a field.
    newest = json.loads(parts.newer_line) if parts.newer_line else prediction
    return ShownItem(
        item=parts,
        task=task,
        prediction=prediction,
        context=context_of(parts.fields, task.shown_fields(newest.get("show_columns"))),
        appeal=parts.appeal if prediction else None,
        reports=surroundings.reasons(session, parts),
        author=authors.record(session, parts) if to_lead or task.show_author else None,
        near_copies=surroundings.near_copies(session, parts, user_id, task, newest)
        if to_decide
        else [],
        guidelines=parts if parts.guidelines_id else None,
        draft=parts if parts.edited_at else None,
        ticket=tickets.issue(
            parts,
            user_id,
            prediction.get("labels", []),
            guidelines_id=parts.guidelines_id,
            guess_visible=to_lead or task.show_guess,
        ),
    )


def takes_several(task: Task, prediction: dict[str, Any]) -> bool:
    return bool(prediction.get("multi_label")) if task.multi_label is None else task.multi_label


def _routing(item: AnyRow) -> dict[str, Any]:
    """The model's answer as the item has it, since `learn` may have replaced the line's."""
    method = {"method": item.method} if item.rerouted else {}
    return {"label": item.label, "confidence": item.confidence} | method
