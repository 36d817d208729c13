"""Imported labels whose text is not in the queue yet, and which become its verdict when it is."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, bindparam, delete, func, select, update
from sqlalchemy.orm import Session

from review_queue.db import bulk
from review_queue.db.columns import AnyRow, now
from review_queue.db.models import ImportedLabel

WAITS = ImportedLabel.item_id.is_(None)
_ANY_WAITING = (
    select(ImportedLabel.id).where(ImportedLabel.task_id == bindparam("task"), WAITS).limit(1)
)


def uniform_share(session: Session, task_id: int, arriving: int) -> float:
    """Which share of so many arriving texts the waiting uniform sample is, as far as it shows."""
    unused = (ImportedLabel.task_id == task_id, WAITS, ImportedLabel.used_at.is_(None))
    some = select(ImportedLabel.id).where(*unused, ImportedLabel.uniform).limit(arriving)
    count = session.scalar(select(func.count()).select_from(some.subquery()))
    return count / arriving if count else 1.0


def forget(session: Session, task_id: int, keys: Collection[str], texts: Collection[bytes]) -> None:
    """Delete the labels that wait for these ids, and those with no id that wait for these texts."""
    of_task = delete(ImportedLabel).where(ImportedLabel.task_id == task_id, WAITS)
    # Written so, or the planner would walk all the task's labels that have no id.
    no_id = func.length(ImportedLabel.key).is_(None)
    session.connection().execute(of_task.where(ImportedLabel.key.in_(keys)))
    session.connection().execute(of_task.where(ImportedLabel.text_digest.in_(texts), no_id))


class WaitingLabels:
    """The labels that wait for one batch of an enqueue."""

    def __init__(
        self, session: Session, texts: Sequence[tuple[int, str, bytes]], enqueued_at: datetime
    ) -> None:
        """`texts` has the task, the id and the text's digest of each line."""
        self._enqueued_at = enqueued_at
        self._by_key: dict[tuple[int, str], AnyRow] = {}
        self._by_text: defaultdict[tuple[int, bytes], list[AnyRow]] = defaultdict(list)
        self._history: list[dict[str, Any]] = []
        self._met_id: list[int] = []
        self._met_text: list[int] = []
        for task_id in {task_id for task_id, _, _ in texts}:
            if session.connection().execute(_ANY_WAITING, {"task": task_id}).first() is None:
                continue
            of_task = select(ImportedLabel.__table__).where(ImportedLabel.task_id == task_id, WAITS)
            keys = ImportedLabel.key.in_([key for _, key, _ in texts])
            digests = ImportedLabel.text_digest.in_([text for _, _, text in texts])
            for row in session.execute(of_task.where(keys)):
                self._by_key[task_id, row.key] = row
            for row in session.execute(of_task.where(digests, self._may_meet_text())):
                self._by_text[task_id, row.text_digest].append(row)

    def find(self, task_id: int, key: str, text_digest: bytes) -> AnyRow | None:
        """The labels for this id, or else those for this text, unless they disagree."""
        row = self._by_key.get((task_id, key))
        if row and row.text_digest in (None, text_digest):
            return row
        rows = self._by_text.get((task_id, text_digest))
        return rows[0] if rows and all(x.labels == rows[0].labels for x in rows) else None

    def use(self, row: AnyRow, key: str, verdict: list[str], item_id: int, revision: int) -> None:
        (self._met_id if row.key == key else self._met_text).append(row.id)
        self._history.append(
            {"task_id": row.task_id, "item_id": item_id, "revision": revision, "labels": verdict}
            | {"origin": row.origin, "uniform": row.uniform, "created_at": now()}
        )

    def record_use(self, session: Session) -> None:
        """Call it once the items are written."""
        bulk.add(session, ImportedLabel.__tablename__, self._history)
        connection = session.connection()
        if self._met_id:
            connection.execute(delete(ImportedLabel).where(ImportedLabel.id.in_(self._met_id)))
        if self._met_text:
            used = update(ImportedLabel).where(ImportedLabel.id.in_(self._met_text))
            connection.execute(used.values(used_at=self._enqueued_at))

    def _may_meet_text(self) -> ColumnElement[bool]:
        """Copies of a text in one enqueue share its labels. Later copies are routed as usual."""
        return ImportedLabel.used_at.is_(None) | (ImportedLabel.used_at == self._enqueued_at)
