"""Exact copies: the same text, with the same context, shares what people decide about it.

On PostgreSQL, whoever changes an item that has copies first takes the lock for bulk writing, which
an enqueue holds too. So a copy never arrives unnoticed, and two decisions cannot deadlock.
"""

import json
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from sqlalchemy import ARRAY, LargeBinary, bindparam, case, exists, func, literal_column, select
from sqlalchemy.orm import Session, aliased

from review_queue.contract.routes import Reason
from review_queue.contract.states import Pending
from review_queue.db import bulk
from review_queue.db.columns import AnyRow, Id, digest, now
from review_queue.db.engine import Lock, is_postgresql
from review_queue.db.models import (
    IS_JUDGED,
    Item,
    ItemText,
    Learning,
    Prediction,
    Revision,
    Task,
    final_labels,
)
from review_queue.db.predictions import offered_labels

_ITEM, _TASK = bindparam("item", type_=Id), bindparam("task", type_=Id)
_OTHER = aliased(Item)
_IS_COPY = (_OTHER.copy_digest == Item.copy_digest) & (_OTHER.id != Item.id)
WAITS_FOR_A_COPY = Item.follows.is_not(None) & exists().where(_OTHER.id == Item.follows, _IS_COPY)
"""It is not served meanwhile. If the item that it follows is edited or purged, it is free again."""
HAS_COPIES = exists().where(_IS_COPY)
IS_UNREAD = (
    Item.state.in_((literal_column("'open'"), literal_column("'accepted'")))
    & (Item.votes == 0)
    & (Item.round == Item.first_round)
    & Item.pending.is_distinct_from(literal_column("'ruling'"))
    & ~WAITS_FOR_A_COPY
)
"""No person has acted on it, or on a copy that it waits for."""

_TAKE_TURNS = func.pg_advisory_xact_lock(literal_column(str(int(Lock.BULK)))).is_not(None)
LOCK_ON_POSTGRESQL = (
    select(Item.id)
    .where(Item.id == _ITEM, case((HAS_COPIES, _TAKE_TURNS), else_=True))
    .with_for_update(key_share=True)
)
"""Locks the item, and before that the lock for bulk writing if it has copies."""
_DIGESTS = func.unnest(bindparam("digests", type_=ARRAY(LargeBinary))).column_valued("wanted")
_ONE_OF_EACH = select(_OTHER.id).where(_OTHER.copy_digest == _DIGESTS).limit(1).scalar_subquery()
_LOCK_ONE_OF_EACH = (
    select(Item.id)
    .where(Item.id.in_(select(_ONE_OF_EACH).select_from(_DIGESTS.scalar_alias)))
    .with_for_update(key_share=True)
)

_UNDER_TODAYS_RULES = ~exists().where(
    Learning.task_id == _TASK, Learning.rules_changed_at > Item.changed_at
)
_JUDGED = (
    select(Item.copy_digest)
    .where(IS_JUDGED, Item.copy_digest.in_(bindparam("digests")), Item.task_id + 0 == _TASK)
    .distinct()
    .subquery()
)
_LATEST = (
    select(Item.id)
    .where(IS_JUDGED, Item.copy_digest == _JUDGED.c.copy_digest, Item.task_id == _TASK)
    .where(Item.id != _ITEM, Item.follows.is_distinct_from(_ITEM), _UNDER_TODAYS_RULES)
    .order_by(Item.changed_at.desc())
    .limit(1)
    .correlate(_JUDGED)
)
_AS_READ = (
    select(Item.id, Item.copy_digest, Item.verdict, Item.follows, Item.copy_of)
    .add_columns(ItemText.fields, Prediction.line)
    .join(ItemText, ItemText.item_id == Item.id)
    .join(Prediction, (Prediction.item_id == Item.id) & (Prediction.run_id == Item.newest_run_id))
)
_ORIGINALS = _AS_READ.where(Item.id.in_(select(_LATEST.scalar_subquery()).select_from(_JUDGED)))
_AFFECTED = (
    select(Item.id, Item.state, Item.verdict, Item.label, Item.scores, Item.follows, Item.copy_of)
    .add_columns(Item.needs_person, Item.reports)
    .where(Item.copy_digest == bindparam("digest"), Item.task_id + 0 == _TASK, Item.id != _ITEM)
    .where((Item.follows == _ITEM) | IS_UNREAD)
    .with_for_update(key_share=True)
)


class Reading(NamedTuple):
    """What a person is shown besides the text. Copies must agree in it."""

    context: dict[str, str]
    labels: frozenset[str]

    @classmethod
    def of(cls, task: Task, line: bytes, fields: dict[str, Any] | None) -> "Reading":
        given = json.loads(line)
        context = context_of(fields, task.shown_fields(given.get("show_columns")))
        return cls(context, frozenset(offered_labels(given["labels"], task)))


class Original(NamedTuple):
    """Where an item's verdict comes from, if nobody reads the item itself."""

    verdict: list[str] | None
    """It is None while the original is appealed or reopened."""
    follows: int | None
    copy_of: int | None
    origin: str | None = None

    def columns(self, label: str) -> dict[str, Any]:
        """For an item to which the model gave `label`."""
        if self.verdict is None:
            return {"follows": self.follows}
        return {
            "state": "decided",
            "verdict": self.verdict,
            "verdict_origin": self.origin,
            "overruled": label not in self.verdict if label else None,
            "follows": self.follows,
            "copy_of": self.copy_of,
            "pending": None,
        }


def context_of(fields: Mapping[str, Any] | None, shown: list[str]) -> dict[str, str]:
    """The fields that are `shown`, as a moderator reads them."""
    values = {name: (fields or {}).get(name) for name in shown}
    return {
        name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for name, value in values.items()
        if value not in (None, "")
    }


def copy_digest(text_digest: bytes, context: Mapping[str, str]) -> bytes:
    return digest(text_digest + ascii(sorted(context.items())).encode()) if context else text_digest


def wait_for_decisions(session: Session, digests: Collection[bytes]) -> None:
    """Before storing these texts. Whoever decides one that has no copy yet holds only its row."""
    if digests and is_postgresql(session):
        session.connection().execute(_LOCK_ONE_OF_EACH, {"digests": list(digests)})


def originals(
    session: Session, task: Task, digests: Collection[bytes], *, besides: int = 0
) -> dict[bytes, tuple[Original, Reading]]:
    """For each of these texts that people here have judged, the latest word on it.

    The digest leaves out the labels on offer, and a lead may have shown other fields since it was
    made, so compare the `Reading` as well.
    """
    wanted = {"digests": list(digests), "task": task.id, "item": besides}
    return {
        row.copy_digest: (_original(row), Reading.of(task, row.line, row.fields))
        for row in (session.connection().execute(_ORIGINALS, wanted) if digests else ())
    }


def verdict_of(session: Session, task: Task, text: str) -> list[str] | None:
    """What a copy of this text would take, if it came with no context."""
    found = originals(session, task, [digest(text)]).values()
    return next((original.verdict for original, reading in found if not reading.context), None)


def earlier_verdict(session: Session, item_id: int, copy: bytes) -> Original | None:
    """The verdict that the item itself had when it last read so, before an edit."""
    same = select(Revision).where(Revision.item_id == item_id, Revision.copy_digest == copy)
    last = session.scalar(same.order_by(Revision.number.desc()).limit(1))
    if last is None or last.verdict is None or last.follows is not None:
        return None
    return Original(last.verdict, None, item_id, last.verdict_origin)


def original_of(session: Session, item: Item) -> Original | None:
    """The verdict that a stored item has when nobody's decision on it counts."""
    if item.copy_digest is None:
        return None
    if item.revision and (earlier := earlier_verdict(session, item.id, item.copy_digest)):
        return earlier
    task = session.get_one(Task, item.task_id)
    for original, reading in originals(session, task, [item.copy_digest], besides=item.id).values():
        if original.verdict and readings(session, task, [item.id]).get(item.id) == reading:
            return original
    return None


def readings(session: Session, task: Task, item_ids: list[int]) -> dict[int, Reading]:
    return {
        row.id: Reading.of(task, row.line, row.fields)
        for batch in bulk.batches(item_ids, lambda _: 0)
        for row in session.connection().execute(_AS_READ.where(Item.id.in_(batch)))
    }


def followed_among(session: Session, item_ids: list[int]) -> list[Item]:
    followed = exists().where(_IS_COPY, _OTHER.follows == Item.id)
    items = select(Item).where(Item.id.in_(item_ids), followed)
    return list(session.scalars(items.execution_options(populate_existing=True)))


def follow(session: Session, item: Item) -> list[int]:
    """Bring the copies of a locked item in line with it. Returns those whose labels change."""
    if item.copy_digest is None:
        return []
    wanted = {"digest": item.copy_digest, "task": item.task_id, "item": item.id}
    rows = session.connection().execute(_AFFECTED, wanted).all()
    copies = [row for row in rows if row.follows == item.id]
    if joining := [row for row in rows if row.follows != item.id and _joins(row, item)]:
        task = session.get_one(Task, item.task_id)
        read = readings(session, task, [item.id, *(row.id for row in joining)])
        copies += [row for row in joining if read.get(row.id) == read[item.id]]
    changes, told, moment = [], [], now()
    for copy in copies:
        columns = _following(copy, item)
        if (columns["state"], columns["verdict"]) != (copy.state, copy.verdict):
            columns |= {"changed_at": moment}
            told.append(copy.id)
        changes.append({"id": copy.id, "held_by": None, "held_until": None} | columns)
    bulk.update_items(session, changes)
    return told


def _original(item: Item | AnyRow) -> Original:
    return Original(item.verdict, item.follows or item.id, item.copy_of or item.id)


def _is_begun(item: Item) -> bool:
    return bool(item.votes or item.reopened or item.needs_ruling)


def _joins(copy: AnyRow, item: Item) -> bool:
    if item.verdict is None:
        return copy.state == "open" and _is_begun(item)
    # Where the model has said the same already, the platform would hear nothing new.
    return item.verdict_origin is None and (copy.reports > 0 or final_labels(copy) != item.verdict)


def _following(copy: AnyRow, item: Item) -> dict[str, Any]:
    if item.verdict is not None:
        chosen = {"review_probability": 1.0} if copy.state == "accepted" else {}
        return _original(item).columns(copy.label) | chosen
    # Or one appeal would hand a whole flood back to the model that had let it through.
    withdrawn = {"needs_person": True, "reason": Reason.COPY.value} if item.reopened else {}
    is_open = copy.needs_person or item.reopened
    return (
        {"state": "open" if is_open else "accepted"}
        | dict.fromkeys(("verdict", "overruled", "copy_of"))
        | {"follows": item.id if is_open and _is_begun(item) else None}
        | {"pending": Pending.DECISION.value if copy.reports else None}
        | ({} if copy.needs_person else withdrawn)
    )
