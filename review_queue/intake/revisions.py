"""An edit: the item gets the new text and starts afresh, and its past stays with the old text."""

import json
from typing import Any

from sqlalchemy import delete, insert, select, update
from sqlalchemy.orm import Session

from review_queue.db.columns import JsonText, now
from review_queue.db.models import (
    CurrentDecision,
    Evidence,
    Item,
    ItemText,
    Prediction,
    Revision,
    SeenGuess,
)
from review_queue.intake.entries import as_json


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


def replace_text(
    session: Session, item_id: int, text: str, fields: JsonText | None
) -> dict[str, Any]:
    """Keep the old text of a locked item. Returns the columns with which its next round starts."""
    connection = session.connection()
    old = connection.execute(
        select(Item.__table__, ItemText.text, ItemText.fields)
        .join(ItemText, ItemText.item_id == Item.id)
        .where(Item.id == item_id)
    ).one()
    connection.execute(
        insert(Revision).values(
            item_id=item_id,
            number=old.revision,
            text=old.text,
            text_digest=old.text_digest,
            fields=old.fields,
            first_round=old.first_round,
            last_round=old.round,
            state=old.state,
            label=old.label,
            verdict=old.verdict,
            verdict_origin=old.verdict_origin,
            replaced_at=now(),
        )
    )
    for table in (CurrentDecision, SeenGuess, Prediction, Evidence):
        connection.execute(delete(table).where(table.item_id == item_id))
    this = update(ItemText).where(ItemText.item_id == item_id)
    connection.execute(this.values(text=text, fields=old.fields if fields is None else fields))
    return {
        "revision": old.revision + 1,
        "round": old.round + 1,
        "first_round": old.round + 1,
        "votes": 0,
        "ballots": None,
        "held_by": None,
        "held_until": None,
    }
