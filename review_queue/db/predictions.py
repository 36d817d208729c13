"""Reading a stored prediction, which review, the item pages and export all need."""

import json
from typing import Any

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from review_queue.db.models import Prediction

_LINE = select(Prediction.line).where(
    Prediction.item_id == bindparam("item"), Prediction.run_id == bindparam("run")
)


def read_prediction(session: Session, item_id: int, run_id: int) -> dict[str, Any]:
    """A stored line without the data set's answer, which no page may show; {} if purged."""
    line = session.scalar(_LINE, {"item": item_id, "run": run_id})
    return without_gold(json.loads(line or b"{}"))


def without_gold(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name not in ("gold", "gold_share")}
