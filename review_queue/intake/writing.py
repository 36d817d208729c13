"""Writing one batch of compared entries. Nothing here refuses one, as a job must run to its end."""

import json
from collections import Counter, defaultdict
from datetime import datetime
from typing import Any

from sqlalchemy import bindparam, update
from sqlalchemy.orm import Session

from review_queue.contract.routes import Reason, answered_labels
from review_queue.db import bulk
from review_queue.db.columns import AnyRow, JsonText, now
from review_queue.db.models import EventKind, Item, ItemText, Task
from review_queue.db.predictions import offered_labels
from review_queue.intake import revisions
from review_queue.intake.comparing import stored_evidence, stored_items
from review_queue.intake.entries import Entry
from review_queue.intake.placement import Placement
from review_queue.labels import matching
from review_queue.labels.waiting import WaitingLabels
from review_queue.near_copies import grouping
from review_queue.tasks import authors
from review_queue.verdicts import copies, feed, history

_ROUTED_BY = (
    *(Item.newest_run_id, Item.label, Item.confidence, Item.scores, Item.priority),
    *(Item.audit, Item.sampled_late, Item.review_probability, Item.reason, Item.follows),
    *(Item.author, Item.proposal, Item.spot_check),
)
_FOR_A_PERSON = (Reason.EDIT, Reason.WATCHED_AUTHOR, Reason.COPY)
"""A new prediction does not take an item away from people that is with them for these reasons."""
_NO_VERDICT = dict.fromkeys(("verdict", "verdict_origin", "overruled", "copy_of", "follows"))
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
        writers = {x.author for x in (*entries, *self._stored.values()) if x.author}
        self._watched = authors.watched_among(session, writers)
        self._digests = {entry.number: self._copy_digest(entry) for entry in entries}
        self._originals = self._find_originals(entries)
        self._placement = Placement(session, now())
        self._counts = self._placement.counts
        self._new_rows: defaultdict[str, list[dict[str, Any]]] = defaultdict(list)
        self._changed_items: list[dict[str, Any]] = []
        self._to_group: list[grouping.Text] = []
        self._changed_fields: list[dict[str, Any]] = []
        # Only bulk writing makes items, and it holds the lock, so it can number them itself.
        self._last_id = bulk.last_item_id(session)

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
        for table in ("items", "texts", "predictions", "evidence", "events"):
            bulk.add(self._session, table, self._new_rows[table])
        bulk.update_items(self._session, self._changed_items)
        if self._changed_fields:
            self._session.connection().execute(_SET_FIELDS, self._changed_fields)
        grouping.group(self._session, self._to_group)
        self._placement.admission.write()
        self._waiting.record_use(self._session)
        feed.publish_by_id(self._session, self._placement.to_publish)
        return self._counts

    def _copy_digest(self, entry: Entry) -> bytes:
        shown = self._tasks[entry.task].shown_fields(entry.show_columns)
        fields = json.loads(entry.fields) if shown and entry.fields else None
        return copies.copy_digest(entry.text_digest, copies.context_of(fields, shown))

    def _find_originals(
        self, entries: list[Entry]
    ) -> dict[str, dict[bytes, tuple[copies.Original, copies.Reading]]]:
        """By task and digest, what people have said of the texts that are new."""
        digests = defaultdict(set)
        for entry in entries:
            item = self._stored.get((entry.task, entry.key))
            if item is None or item.text_digest != entry.text_digest:
                digests[entry.task].add(self._digests[entry.number])
        copies.wait_for_decisions(self._session, set().union(*digests.values()))
        return {
            name: copies.originals(self._session, self._tasks[name], some)
            for name, some in digests.items()
        }

    def _original(self, entry: Entry) -> copies.Original | None:
        if not (found := self._originals[entry.task].get(self._digests[entry.number])):
            return None
        fields = json.loads(entry.fields or "null")
        same = copies.Reading.of(self._tasks[entry.task], entry.line, fields) == found[1]
        return found[0] if same else None

    def _add_item(self, entry: Entry, newest: dict[str, Any]) -> int:
        self._last_id += 1
        item_id, task = self._last_id, self._tasks[entry.task]
        identity = {"id": item_id, "task_id": task.id, "key": entry.key}
        first = {"created_at": self._enqueued_at, "pending": None}
        columns = self._start(entry, item_id, 0, None, self._original(entry))
        self._new_rows["items"].append(identity | first | newest | columns)
        text = {"item_id": item_id, "text": entry.text, "fields": _fields(entry)}
        self._new_rows["texts"].append(text)
        return item_id

    def _revise(self, entry: Entry, item: AnyRow, newest: dict[str, Any]) -> int:
        session, original = self._session, None
        audit = revisions.lasting_audit(session, item, entry.text)
        reset, reason = revisions.replace_text(session, item.id, entry.text, _fields(entry))
        self._evidence = {pair for pair in self._evidence if pair[0] != item.id}
        self._note(item.id, EventKind.EDIT, source=item.revision, version=entry.version)
        if reason != Reason.APPEAL:
            earlier = copies.earlier_verdict(session, item.id, self._digests[entry.number])
            original = earlier or self._original(entry)
        entry = entry._replace(author=entry.author or item.author)
        columns = self._start(
            entry, item.id, item.revision + 1, reason or audit.get("reason"), original
        )
        if not original:
            columns |= audit
        if reason == Reason.APPEAL and item.state == "disputed":
            columns["state"] = "disputed"
        if columns["state"] == "open" and item.state in ("accepted", "decided"):
            self._placement.to_publish.append(item.id)
        self._changed_items.append({"id": item.id} | reset | newest | columns)
        return int(item.id)

    def _start(
        self,
        entry: Entry,
        item_id: int,
        revision: int,
        reason: Reason | None,
        original: copies.Original | None,
    ) -> dict[str, Any]:
        """The columns for a text that is new, with any verdict that is there for it already."""
        task, route = self._tasks[entry.task], entry.route
        if task.group_near_copies:
            self._to_group.append(grouping.Text(item_id, task.id, entry.text))
        if reason is None and original:
            reason = Reason.COPY
        if reason is None and (task.id, entry.author) in self._watched:
            reason = Reason.WATCHED_AUTHOR
        if reason:
            route = route.to_person(reason)
        labelled = self._waiting.find(task.id, entry.key, entry.text_digest)
        text = None if labelled else (item_id, revision)
        columns = self._placement.for_new_text(task, route, entry.priority, text)
        columns |= _NO_VERDICT | {
            "text_digest": entry.text_digest,
            "copy_digest": self._digests[entry.number],
            "author": entry.author,
            "version": entry.version,
        }
        counted = "queued" if columns["needs_person"] else "accepted"
        if original:
            columns |= original.columns(columns["label"])
        elif reason != Reason.APPEAL:
            columns |= self._imported(entry, item_id, revision, columns)
        if columns["state"] == "decided":
            self._counts[counted] -= 1
            self._counts["held"] -= columns["reason"] == Reason.NO_GUARANTEE
            self._counts["copied" if original else "imported"] += 1
        if columns["state"] == "decided" or (columns["state"] == "accepted" and self._plan["live"]):
            self._placement.to_publish.append(item_id)
        elif columns["state"] == "accepted":
            final = answered_labels(columns["label"], columns["scores"])
            self._note(item_id, EventKind.ACCEPTED, labels=final, **history.standing(columns))
        return columns

    def _imported(
        self, entry: Entry, item_id: int, revision: int, columns: dict[str, Any]
    ) -> dict[str, Any]:
        """The columns that imported labels set, if some have waited for this text."""
        task = self._tasks[entry.task]
        if not (imported := self._waiting.find(task.id, entry.key, entry.text_digest)):
            return {}
        offered = offered_labels(json.loads(entry.line)["labels"], task)
        if not (verdict := matching.verdict_of(imported.labels, offered, task)):
            self._counts["not_imported"] += 1
            return {}
        self._waiting.use(imported, entry.key, verdict, item_id, revision)
        self._note(item_id, EventKind.IMPORT, labels=verdict, origin=imported.origin)
        share = self._plan["tasks"][entry.task]["uniform_share"] if imported.uniform else None
        return matching.verdict_columns(columns, verdict, imported.origin, share)

    def _note(self, item_id: int, kind: EventKind, **facts: Any) -> None:
        self._new_rows["events"].append(history.event(item_id, kind, **facts))

    def _add_prediction(self, entry: Entry, item: AnyRow, newest: dict[str, Any]) -> int:
        route = entry.route
        if item.state == "open" and item.reason in _FOR_A_PERSON:
            route = route.to_person(item.reason)
        columns = self._placement.for_new_line(self._tasks[entry.task], item, route, entry.priority)
        if "state" in columns:  # nobody has acted on it
            columns["run_id"] = newest["newest_run_id"]
            if entry.fields is not None and item.follows is None:
                columns["copy_digest"] = self._digests[entry.number]
        columns["author"] = entry.author or item.author
        self._changed_items.append({"id": item.id} | newest | columns)
        if entry.fields is not None:
            self._changed_fields.append({"item": item.id, "new": _fields(entry)})
        return int(item.id)


def _fields(entry: Entry) -> JsonText | None:
    return None if entry.fields is None else JsonText(entry.fields)
