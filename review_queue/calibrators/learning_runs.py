"""What a run of `learn` stores, and when the next one is due."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, func, select, update
from sqlalchemy.orm import Session

from review_queue.calibrators import history
from review_queue.db.columns import now
from review_queue.db.models import Item, Learning, Run, StoredCalibrator

_NEW_TEXTS = 50
"""Enough to place a first cutoff among, or to ask for more labels from."""
_NEW_AUDITS = 25
"""The watch is brought up to date after this many audited verdicts."""
_NEW_VERDICTS = 250
_NEARLY_ALL = 0.9
"""Of the items asked for. A few that nobody can decide must not stop the loop."""


@dataclass(frozen=True, kw_only=True)
class NewCalibrator:
    digest: str
    content: Any
    labels: int
    accepted_share: float
    limits: Any
    """Those that it is proven for, or None."""


def counts(session: Session, task_id: int) -> dict[str, int]:
    """What `is_due` compares. Each figure comes from an index or a small table."""
    decided = select(Item.spot_check, func.count()).where(
        Item.task_id == task_id, Item.state == "decided"
    )
    verdicts = {x[0]: x[1] for x in session.execute(decided.group_by(Item.spot_check))}
    runs = select(Run.live, func.sum(Run.total)).where(Run.task_id == task_id).group_by(Run.live)
    lines = {live: int(count) for live, count in session.execute(runs)}
    return {
        "verdicts": sum(verdicts.values()),
        "audits": verdicts.get(True, 0),
        "lines": sum(lines.values()),
        "enqueued": lines.get(False, 0),
    }


def is_due(session: Session, task_id: int) -> bool:
    """Whether a run of `learn` would have something to do."""
    learning = session.get(Learning, task_id)
    if learning and learning.requested_at:
        return True
    current = counts(session, task_id)
    if learning is None or learning.seen is None:
        return current["lines"] >= _NEW_TEXTS or current["enqueued"] > 0
    seen, progress = learning.seen, learning.progress or {}
    new = {name: count - seen[name] for name, count in current.items()}
    if asked := seen["asked"]:
        enough = _NEARLY_ALL * len(asked)
        if new["verdicts"] > 0 and _count(session, Item.id.in_(asked), ~_WAITING) >= enough:
            return True
    if new["audits"] >= len(asked) + _NEW_AUDITS:
        return True
    if new["verdicts"] >= len(asked) + max(_NEW_VERDICTS, seen["verdicts"] / 4):
        return True
    if new["lines"] >= max(seen["lines"], 1):
        return True  # A cutoff is placed again among twice the texts.
    if new["lines"] < _NEW_TEXTS:
        return False
    wants_texts = progress.get("wants_texts") and new["lines"] >= seen["lines"] / 10
    if wants_texts or new["enqueued"] >= _NEW_TEXTS:
        return True
    # Texts that no calibrator routed have a new prompt or model.
    newest = select(Item.calibrator).where(Item.task_id == task_id).order_by(Item.id.desc())
    return session.scalar(newest.limit(1)) is None


_WAITING = Item.state == "open"


def _count(session: Session, *conditions: ColumnElement[bool]) -> int:
    return session.scalar(select(func.count()).select_from(Item).where(*conditions)) or 0


def begin_change(session: Session, task_id: int, version: int) -> Learning | None:
    """The task's row, or None if someone else has changed it since it had this version."""
    learning = history.locked(session, task_id)
    if learning.version != version:
        return None
    # Should the run be killed, a worker finishes it.
    learning.version, learning.requested_at = version + 1, now()
    return learning


def withdraw_guarantees(session: Session, task_id: int) -> None:
    proven = update(StoredCalibrator).where(
        StoredCalibrator.task_id == task_id, StoredCalibrator.state == "proven"
    )
    session.execute(proven.values(state="withdrawn"))


def put_in_force(session: Session, learning: Learning, new: NewCalibrator) -> None:
    stored = history.find(session, learning.task_id, new.digest)
    if stored is None:
        stored = StoredCalibrator(task_id=learning.task_id, digest=new.digest, state="unproven")
        stored.content = new.content
        session.add(stored)
    if new.limits is not None:
        stored.content, stored.limits, stored.state = new.content, new.limits, "proven"
    elif stored.state == "ended":
        stored.content, stored.limits, stored.state = new.content, None, "unproven"
    stored.labels, stored.accepted_share = new.labels, new.accepted_share
    learning.calibrator = new.digest


def finish(
    session: Session,
    task_id: int,
    version: int,
    *,
    seen: dict[str, int],
    asked: Sequence[int],
    progress: dict[str, Any],
) -> bool:
    """Record that the items follow this version. False if there is a newer one by now."""
    learning = history.locked(session, task_id)
    if learning.version != version:
        learning.requested_at = now()
        return False
    learning.seen, learning.progress = seen | {"asked": list(asked)}, progress
    learning.requested_at, learning.learned_at = None, now()
    stored = history.find(session, task_id, learning.calibrator)
    if stored and "accepted_share" in progress:
        stored.accepted_share = progress["accepted_share"]
    return True
