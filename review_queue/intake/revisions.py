"""An edit: the item gets the new text and starts afresh, and its past stays with the old text."""

import json
from typing import Any, NamedTuple

from sqlalchemy import delete, insert, select, update
from sqlalchemy.orm import Session

from review_queue.contract.routes import Reason
from review_queue.contract.states import Pending
from review_queue.db.columns import AnyRow, JsonText, now
from review_queue.db.models import (
    Appeal,
    BarredUser,
    CurrentDecision,
    Evidence,
    Item,
    ItemText,
    NearCopy,
    Prediction,
    Revision,
    SeenGuess,
)
from review_queue.intake.admission import audit_columns, only_mends
from review_queue.intake.entries import as_json
from review_queue.verdicts import lanes

_KEPT = (
    *("text", "text_digest", "copy_digest", "fields", "first_round"),
    *("state", "label", "verdict", "verdict_origin", "follows"),
)


def with_old_columns(session: Session, item_id: int, line: bytes) -> bytes:
    """The edit's line, with the `fields` and `table` that keep it a row of the user's table."""
    kept: dict[str, Any] = {}
    stored = select(Prediction.line).where(Prediction.item_id == item_id)
    for old in map(json.loads, session.scalars(stored.order_by(Prediction.run_id))):
        kept |= {name: old[name] for name in ("fields", "table") if isinstance(old.get(name), dict)}
    kept.get("table", {}).pop("text_cell", None)
    new = json.loads(line)
    missing = {name: value for name, value in kept.items() if new.get(name) is None}
    return as_json(new | missing) if missing else line


def lasting_audit(session: Session, item: AnyRow, text: str) -> dict[str, Any]:
    """The columns with which an audit that still waits goes on for the edited text, if it can."""
    if not (item.proposal and item.spot_check and item.state == "open"):
        return {}
    old = session.scalars(select(ItemText.text).where(ItemText.item_id == item.id)).one()
    kept = {name: getattr(item, name) for name in ("proposal", "priority", "asked")}
    return audit_columns(item.sample_rate) | kept if only_mends(old, text) else {}


class Replaced(NamedTuple):
    columns: dict[str, Any]
    """Those with which the item's next round starts."""
    reason: Reason | None
    """Why the model alone must not settle the new text."""


def replace_text(session: Session, item_id: int, text: str, fields: JsonText | None) -> Replaced:
    """Give a locked item a new text, and keep the old one."""
    connection = session.connection()
    old = connection.execute(
        select(Item.__table__, ItemText.text, ItemText.fields)
        .join(ItemText, ItemText.item_id == Item.id)
        .where(Item.id == item_id)
    ).one()
    kept = {name: getattr(old, name) for name in _KEPT}
    identity = {"item_id": item_id, "number": old.revision, "last_round": old.round}
    connection.execute(insert(Revision), kept | identity | {"replaced_at": now()})
    for table in (CurrentDecision, SeenGuess, Prediction, Evidence, NearCopy):
        connection.execute(delete(table).where(table.item_id == item_id))
    this = update(ItemText).where(ItemText.item_id == item_id)
    connection.execute(this.values(text=text, fields=old.fields if fields is None else fields))
    columns = {
        "revision": old.revision + 1,
        "round": old.round + 1,
        "first_round": old.round + 1,
        "votes": 0,
        "second_opinion": False,
        "pending": Pending.DECISION.value if old.reports else None,
        **dict.fromkeys(("ballots", "held_by", "held_until")),
    }
    if old.verdict is None and old.round > old.first_round and _move_appeal(session, old):
        return Replaced(columns | {"round": old.round + 2}, Reason.APPEAL)
    if (
        old.state in ("decided", "disputed")
        or old.pending == Pending.RULING
        or old.reason == Reason.EDIT
        or (old.votes or old.follows or old.round > old.first_round)
    ):
        return Replaced(columns | {"lane": min(old.lane, lanes.EDIT)}, Reason.EDIT)
    return Replaced(columns, None)


def _move_appeal(session: Session, old: AnyRow) -> bool:
    """An open appeal goes on with the new text, which so counts as reopened from the start."""
    connection, new_round = session.connection(), old.round + 2
    appeal = update(Appeal).filter_by(item_id=old.id, round=old.round)
    if not connection.execute(appeal.values(round=new_round, revision=old.revision + 1)).rowcount:
        return False
    bars = update(BarredUser).filter_by(item_id=old.id, round=old.round)
    connection.execute(bars.values(round=new_round))
    return True
