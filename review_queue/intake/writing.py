"""Writing one batch of compared entries. Nothing here refuses one, as a job must run to its end."""

import json
from collections import Counter, defaultdict
from datetime import datetime
from typing import Any

from sqlalchemy import bindparam, func, select, update
from sqlalchemy.orm import Session

from review_queue.db import bulk
from review_queue.db.columns import AnyRow, JsonText, now
from review_queue.db.models import Item, ItemText, Task
from review_queue.db.predictions import offered_labels
from review_queue.intake import revisions
from review_queue.intake.comparing import stored_evidence, stored_items
from review_queue.intake.entries import Entry
from review_queue.intake.placement import Placement, highest
from review_queue.labels import matching
from review_queue.labels.waiting import WaitingLabels
from review_queue.verdicts import feed

_ROUTED_BY = (
    *(Item.newest_run_id, Item.label, Item.confidence, Item.scores, Item.priority),
    *(Item.audit, Item.sampled_late, Item.review_probability),
)
_FIELDS = bindparam("new", type_=ItemText.fields.type)
_SET_FIELDS = (
    update(ItemText)
    .where(ItemText.item_id == bindparam("item"), ItemText.fields.is_distinct_from(_FIELDS))
    .values(fields=_FIELDS)
)


def write_step(session: Session, plan: dict[str, Any], work: list[Any]) -> Counter[str]:
    return write_entries(session, plan, [Entry.from_plain(values) for values in work])


def write_entries(session: Session, plan: dict[str, Any], entries: list[Entry]) -> Counter[str]:
    """The caller has begun bulk writing."""
    batch = _Batch(session, plan, entries)
    for entry in entries:
        batch.add(entry)
    return batch.write()


class _Batch:
    def __init__(self, session: Session, plan: dict[str, Any], entries: list[Entry]) -> None:
        self._session = session
        self._plan = plan
        self._enqueued_at = datetime.fromisoformat(plan["at"])
        self._runs = {(task, model): run_id for task, model, run_id in plan["runs"]}
        self._tasks = {
            name: session.get_one(Task, plan["tasks"][name]["id"], populate_existing=True)
            for name in {entry.task for entry in entries}
        }
        self._stored = stored_items(session, entries, *_ROUTED_BY, lock=True)
        self._evidence = stored_evidence(session, (item.id for item in self._stored.values()))
        self._waiting = WaitingLabels(
            session,
            [(self._tasks[x.task].id, x.key, x.text_digest) for x in entries],
            self._enqueued_at,
        )
        self._placement = Placement(session, now())
        self._counts = self._placement.counts
        self._new_rows: defaultdict[str, list[dict[str, Any]]] = defaultdict(list)
        self._changed_items: list[dict[str, Any]] = []
        self._changed_fields: list[dict[str, Any]] = []
        # Only bulk writing makes items, and it holds the lock, so it can number them itself.
        self._last_id = session.scalar(select(func.max(Item.id))) or 0

    def add(self, entry: Entry) -> None:
        item = self._stored.get((entry.task, entry.key))
        run_id = self._runs[entry.task, entry.model]
        newest = {
            "line_digest": entry.line_digest,
            "newest_run_id": run_id,
            "urgency": entry.urgency,
            "rerouted": False,
        }
        if item is None:
            item_id = self._add_item(entry, newest | {"run_id": run_id})
        elif item.purged_at:
            self._counts["purged"] += 1
            return
        elif item.text_digest != entry.text_digest and self._plan["live"]:
            line_with_columns = revisions.with_old_columns(self._session, item.id, entry.line)
            entry = entry._replace(line=line_with_columns)
            item_id = self._revise(entry, item, newest | {"run_id": run_id})
        elif item.text_digest != entry.text_digest or item.newest_run_id >= run_id:
            return  # a live text has overtaken this job
        else:
            item_id = self._add_prediction(entry, item, newest)

        of_item = {"item_id": item_id}
        line = {"run_id": run_id, "line": entry.line, "evidence_digest": entry.evidence_digest}
        self._new_rows["predictions"].append(of_item | line)
        if entry.evidence is not None and (item_id, entry.evidence_digest) not in self._evidence:
            evidence = {"digest": entry.evidence_digest, "data": entry.evidence}
            self._new_rows["evidence"].append(of_item | evidence)

    def write(self) -> Counter[str]:
        for table in ("items", "texts", "predictions", "evidence"):
            bulk.add(self._session, table, self._new_rows[table])
        bulk.update_items(self._session, self._changed_items)
        if self._changed_fields:
            self._session.connection().execute(_SET_FIELDS, self._changed_fields)
        self._waiting.record_use(self._session)
        feed.publish_by_id(self._session, self._placement.to_publish)
        return self._counts

    def _add_item(self, entry: Entry, newest: dict[str, Any]) -> int:
        self._last_id += 1
        item_id, task = self._last_id, self._tasks[entry.task]
        identity = {"id": item_id, "task_id": task.id, "key": entry.key}
        first = {"created_at": self._enqueued_at}
        self._new_rows["items"].append(identity | first | newest | self._start(entry, item_id, 0))
        text = {"item_id": item_id, "text": entry.text, "fields": _fields(entry)}
        self._new_rows["texts"].append(text)
        return item_id

    def _revise(self, entry: Entry, item: AnyRow, newest: dict[str, Any]) -> int:
        reset = revisions.replace_text(self._session, item.id, entry.text, _fields(entry))
        self._evidence = {pair for pair in self._evidence if pair[0] != item.id}
        columns = self._start(entry, item.id, item.revision + 1)
        if columns["state"] == "open" and item.state in ("accepted", "decided"):
            self._placement.to_publish.append(item.id)
        self._changed_items.append({"id": item.id} | reset | newest | columns)
        return int(item.id)

    def _start(self, entry: Entry, item_id: int, revision: int) -> dict[str, Any]:
        """The columns for a text that is new, with the verdict of labels that waited for it."""
        task = self._tasks[entry.task]
        columns = self._placement.columns(
            task, None, entry.route, priority=entry.priority, asked=False
        )
        columns |= {"text_digest": entry.text_digest}
        columns |= {"verdict": None, "verdict_origin": None, "overruled": None}
        if imported := self._waiting.find(task.id, entry.key, entry.text_digest):
            offered = offered_labels(json.loads(entry.line)["labels"], task)
            if verdict := matching.verdict_of(imported.labels, offered, task):
                self._waiting.use(imported, entry.key, verdict, item_id, revision)
                self._counts["queued" if columns["needs_person"] else "accepted"] -= 1
                self._counts["imported"] += 1
                share = self._plan["tasks"][entry.task]["uniform_share"]
                columns |= matching.verdict_columns(
                    columns, verdict, imported.origin, share if imported.uniform else None
                )
            else:
                self._counts["not_imported"] += 1
        if columns["state"] == "decided" or (columns["state"] == "accepted" and self._plan["live"]):
            self._placement.to_publish.append(item_id)
        return columns

    def _add_prediction(self, entry: Entry, item: AnyRow, newest: dict[str, Any]) -> int:
        route, priority = entry.route, entry.priority
        if item.asked:  # it keeps its place, and its part in the sample, until `learn` lets it go
            priority = item.priority
            if item.audit and not route.audit:
                route = route._replace(
                    audit=True,
                    sample_rate=highest(item.sample_rate, route.sample_rate),
                    review_probability=highest(item.sample_rate, route.review_probability),
                )
        columns = self._placement.columns(
            self._tasks[entry.task], item, route, priority=priority, asked=item.asked
        )
        if "state" in columns:  # nobody has acted on it
            columns["run_id"] = newest["newest_run_id"]
        self._changed_items.append({"id": item.id} | newest | columns)
        if entry.fields is not None:
            self._changed_fields.append({"item": item.id, "new": _fields(entry)})
        return int(item.id)


def _fields(entry: Entry) -> JsonText | None:
    return None if entry.fields is None else JsonText(entry.fields)
