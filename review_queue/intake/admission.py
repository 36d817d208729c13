"""Where a guarantee is required: a text is held, or is proposed and meets its coin."""

from collections import defaultdict
from datetime import datetime
from difflib import get_close_matches
from typing import Any

from sqlalchemy import bindparam, select, update
from sqlalchemy.orm import Session

from review_queue.contract.gate import Fate, Gate
from review_queue.contract.routes import Reason, answered_labels
from review_queue.db import bulk
from review_queue.db.columns import AnyRow
from review_queue.db.models import Proposal, StoredGate

_GATE = select(StoredGate.__table__).where(StoredGate.task_id == bindparam("task"))
_COUNT = (
    update(StoredGate)
    .where(StoredGate.task_id == bindparam("task"))
    .values(proposed=bindparam("last"), accepted=StoredGate.accepted + bindparam("more"))
)


def ordinary_priority(reason: str | None, confidence: float, *, proposed: bool) -> float:
    """Audits come first, the oldest leading, and then the doubtful texts. The held ones come last,
    since most of them will need no person. What `learn` asks for is before all of these."""
    if reason == Reason.NO_GUARANTEE:
        return confidence + 1 + proposed
    return -1e-6 if reason == Reason.AUDIT else confidence


class Admission:
    """The proposals of one transaction, which holds the bulk lock."""

    def __init__(self, session: Session, moment: datetime) -> None:
        self._session, self._moment = session, moment
        self._stored: dict[int, AnyRow] = {}
        self._gates: dict[int, Gate] = {}
        self._rows: defaultdict[int, list[dict[str, Any]]] = defaultdict(list)
        self._newest = 0

    def gate(self, task_id: int) -> AnyRow | None:
        """It is None where `learn` does not manage the task."""
        if task_id not in self._stored:
            connection = self._session.connection()
            self._stored[task_id] = row = connection.execute(_GATE, {"task": task_id}).first()
            if row:
                self._gates[task_id] = Gate(rate=row.rate, room=row.accept_until - row.accepted)
        return self._stored[task_id]

    def propose(
        self, task_id: int, item_id: int, revision: int, held: dict[str, Any], *, at_once: bool
    ) -> dict[str, Any]:
        """From the columns of a held text, those that it has after its coin."""
        stored, rows = self.gate(task_id), self._rows[task_id]
        assert stored is not None
        gate = self._gates[task_id]
        fate = (gate if at_once else Gate(rate=gate.rate, room=0, coin=gate.coin)).admit()
        self._newest = max(self._newest or bulk.last_item_id(self._session), item_id)
        number = stored.proposed + len(rows) + 1
        rows.append(
            {"task_id": task_id, "number": number, "item_id": item_id, "revision": revision}
            | {"labels": answered_labels(held["label"], held["scores"])}
            | {"rate": gate.rate if fate is Fate.AUDITED else 0.0, "created_at": self._moment}
            | {"accepted_after": self._newest if fate is Fate.ACCEPTED else None}
        )
        columns = held | {"proposal": number, "sample_rate": None}
        if fate is Fate.AUDITED:
            columns |= audit_columns(gate.rate)
        elif fate is Fate.ACCEPTED:
            columns |= accepted_columns(promised=stored.promised)
        priority = ordinary_priority(columns["reason"], held["confidence"], proposed=True)
        return columns | {"priority": priority}

    def write(self) -> None:
        for task_id, rows in self._rows.items():
            bulk.add(self._session, Proposal.__tablename__, rows)
            more = sum(row["accepted_after"] is not None for row in rows)
            counts = {"task": task_id, "last": rows[-1]["number"], "more": more}
            self._session.connection().execute(_COUNT, counts)


def audit_columns(rate: float) -> dict[str, Any]:
    """It is not marked `audit`, which stands for a uniform sample of all texts."""
    drawn = {"spot_check": True, "sample_rate": rate, "review_probability": rate}
    return drawn | {"reason": Reason.AUDIT.value, "would_accept": True}


def accepted_columns(*, promised: bool) -> dict[str, Any]:
    return {"state": "accepted", "needs_person": False, "reason": None, "promised": promised}


def only_mends(old: str, new: str) -> bool:
    """Whether an edit only adds words or mends their spelling, so that it hides nothing from an
    audit. Any other edit makes the audit count as a loss, since nobody saw the audited text."""
    before, after = set(old.casefold().split()), set(new.casefold().split())
    gone, added = before - after, list(after - before)[:200]
    return len(gone) <= 5 and all(get_close_matches(x[:50], added, 1, 0.7) for x in gone)
