"""Enqueueing: the checked lines go into the database in one transaction."""

import sqlite3
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import closing
from typing import Any

from sqlalchemy import bindparam, delete, func, select, text, update
from sqlalchemy.orm import Session

from review_queue.db import bulk, urls
from review_queue.db.columns import AnyRow, now
from review_queue.db.engine import Database, is_postgresql
from review_queue.db.models import IS_OPEN, Item, Run
from review_queue.errors import Conflict, QueueError, quoted
from review_queue.intake.spool import Entry, Spool, TaskSummary
from review_queue.receipt import Enqueued
from review_queue.tasks import settings
from review_queue.verdicts import feed

_ANALYZE_FROM = 5_000  # after this many new rows, PostgreSQL's planner needs fresh statistics


def store(database: Database, lines: Iterable[str | bytes]) -> Enqueued:
    with closing(Spool()) as spool:
        try:
            spool.fill(lines)
        except sqlite3.OperationalError as error:
            raise QueueError(
                f"Cannot write a temporary file: {error}. Set TMPDIR to a folder with room."
            ) from None
        with database.write() as session:
            bulk.begin(session)
            intake = _Intake(session, spool.tasks)
            for batch in bulk.batches(spool.entries(), lambda entry: len(entry.line)):
                intake.add(batch)
            intake.finish()
    with database.read() as session:
        waiting = session.scalar(select(func.count()).select_from(Item).where(IS_OPEN))
    counts = intake.counts
    return Enqueued(
        lines=spool.lines,
        known=spool.lines - counts["queued"] - counts["accepted"] - counts["purged"],
        waiting=waiting or 0,
        serve=urls.serve_command(database.url),
        **counts,
    )


class _Intake:
    def __init__(self, session: Session, summaries: dict[str, TaskSummary]) -> None:
        self.counts: Counter[str] = Counter()
        self._session = session
        self._connection = session.connection()
        self._summaries = summaries
        self._now = now()
        self._task_ids = {
            name: settings.register_task(session, name, task.guidelines).id
            for name, task in summaries.items()
        }
        self._runs: dict[tuple[str, str | None], Run] = {}
        self._totals: defaultdict[int, Counter[str]] = defaultdict(Counter)
        self._to_publish = array("q")
        # Only an enqueue makes items, and it holds the lock, so it can number them itself.
        self._last_id = session.scalar(select(func.max(Item.id))) or 0

    def add(self, batch: list[Entry]) -> None:
        stored = self._stored_items(batch)
        items, texts, predictions, rerouted, kept = [], [], [], [], []
        for entry in batch:
            task_id, run_id = self._task_ids[entry.task], self._run(entry).id
            item = stored.get((task_id, entry.key))
            totals = self._totals[run_id]
            totals["total"] += 1
            totals["accepted"] += not entry.needs_person
            totals["audited"] += entry.audit
            if item is None:
                self._last_id += 1
                item_id = self._last_id
                identity = {"id": item_id, "task_id": task_id, "key": entry.key}
                first = {"text_digest": entry.text_digest, "created_at": self._now}
                items.append(identity | first | self._route(entry, run_id, None))
                texts.append({"item_id": item_id, "text": entry.text})
            elif self._has_new_prediction(entry, item):
                item_id = item.id
                if item.state in ("open", "accepted") and not item.votes and not item.round:
                    lease = {"held_by": item.held_by, "held_until": item.held_until}
                    if not entry.needs_person:
                        lease = dict.fromkeys(lease)
                    rerouted.append({"item": item_id} | lease | self._route(entry, run_id, item))
                else:
                    kept.append({"item": item_id, "line_digest": entry.line_digest})
            else:
                continue
            totals["stored"] += 1
            predictions.append({"item_id": item_id, "run_id": run_id, "line": entry.line})

        for table, rows in (("items", items), ("texts", texts), ("predictions", predictions)):
            bulk.add(self._session, table, rows)
        for rows in filter(None, (rerouted, kept)):
            self._connection.execute(update(Item).where(Item.id == bindparam("item")), rows)

    def finish(self) -> None:
        for run in self._runs.values():
            totals = self._totals[run.id]
            if totals["stored"]:
                run.total, run.accepted = totals["total"], totals["accepted"]
                run.audited = totals["audited"]
            else:
                self._session.execute(delete(Run).where(Run.id == run.id))
        stored = sum(totals["stored"] for totals in self._totals.values())
        if is_postgresql(self._session) and stored >= _ANALYZE_FROM:
            self._session.execute(text("ANALYZE items, texts (item_id), predictions (item_id)"))
        feed.publish_by_id(self._session, self._to_publish)

    def _stored_items(self, batch: list[Entry]) -> dict[tuple[int, str], AnyRow]:
        rows = self._connection.execute(
            select(
                *(Item.id, Item.task_id, Item.key, Item.text_digest, Item.line_digest, Item.label),
                *(Item.state, Item.votes, Item.round, Item.changed_at, Item.purged_at),
                *(Item.held_by, Item.held_until),
            )
            .where(Item.key.in_([entry.key for entry in batch]))
            # "+ 0" hides this from the planner, which would walk the whole task for each batch.
            .where((Item.task_id + 0).in_({self._task_ids[entry.task] for entry in batch}))
            .with_for_update(key_share=True)
        )
        return {(row.task_id, row.key): row for row in rows}

    def _run(self, entry: Entry) -> Run:
        if (entry.task, entry.model) not in self._runs:
            task_id = self._task_ids[entry.task]
            run = Run(task_id=task_id, model=entry.model, total=0, accepted=0, audited=0)
            self._session.add(run)
            self._session.flush()
            self._runs[entry.task, entry.model] = run
        return self._runs[entry.task, entry.model]

    def _has_new_prediction(self, entry: Entry, item: AnyRow) -> bool:
        if item.purged_at:
            self.counts["purged"] += 1
            return False
        if item.text_digest != entry.text_digest:
            raise Conflict(
                entry.number,
                f"id {quoted(entry.key)} of task {quoted(entry.task)} is already stored with "
                "other text. Give the new text a new id, or use another task name or database.",
            )
        return bool(item.line_digest != entry.line_digest)

    def _route(self, entry: Entry, run_id: int, item: AnyRow | None) -> dict[str, Any]:
        """The columns that a prediction sets on an item that no person has acted on."""
        state = "open" if entry.needs_person else "accepted"
        moved = item is None or item.state != state
        if moved:
            self.counts["queued" if entry.needs_person else "accepted"] += 1
        changed_at = self._now
        if item is not None:
            self.counts["closed"] += moved and state == "accepted"
            if moved or (state == "accepted" and item.label != entry.label):
                self._to_publish.append(item.id)
            else:
                changed_at = item.changed_at
        return {
            "line_digest": entry.line_digest,
            "run_id": run_id,
            "label": entry.label,
            "confidence": entry.confidence,
            "priority": self._summaries[entry.task].priority(entry),
            "needs_person": entry.needs_person,
            "audit": entry.audit,
            "spot_check": entry.spot_check,
            "review_probability": entry.review_probability,
            "state": state,
            "changed_at": changed_at,
        }
