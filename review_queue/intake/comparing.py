"""Comparing an enqueue's lines with what the queue holds, before anything is written."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cache

from sqlalchemy import Executable, bindparam, select
from sqlalchemy.orm import Session

from review_queue.db.columns import AnyRow
from review_queue.db.models import Evidence, Item, Revision, Task
from review_queue.errors import Conflict, quoted
from review_queue.intake.entries import Entry
from review_queue.intake.placement import is_untouched
from review_queue.intake.spool import Spool

_COMPARED = (
    *(Item.text_digest, Item.line_digest, Item.purged_at, Item.revision, Item.first_round),
    *(Item.state, Item.votes, Item.round, Item.asked, Item.rerouted, Item.sample_rate),
)
_TASK_NAME = select(Task.name).where(Task.id == Item.task_id).scalar_subquery()


def stored_items(
    session: Session, batch: list[Entry], *columns: AnyRow, lock: bool = False
) -> dict[tuple[str, str], AnyRow]:
    """The items that these entries name, by task and id."""
    wanted = {"keys": [entry.key for entry in batch], "tasks": list({x.task for x in batch})}
    rows = session.connection().execute(_items_query(columns, lock=lock), wanted)
    return {(row.task, row.key): row for row in rows}


@cache  # for a single live text, building the statement takes longer than running it
def _items_query(columns: tuple[AnyRow, ...], *, lock: bool) -> Executable:
    query = (
        select(Item.id, Item.task_id, _TASK_NAME.label("task"), Item.key, *_COMPARED, *columns)
        # A join would let the planner walk the whole task for each batch.
        .where(Item.key.in_(bindparam("keys")), _TASK_NAME.in_(bindparam("tasks")))
    )
    return query.order_by(Item.id + 0).with_for_update(key_share=True) if lock else query


def stored_evidence(session: Session, item_ids: Iterable[int]) -> set[tuple[int, bytes]]:
    if not (ids := list(item_ids)):
        return set()
    query = select(Evidence.item_id, Evidence.digest).where(Evidence.item_id.in_(ids))
    return {(row.item_id, row.digest) for row in session.execute(query)}


class Comparison:
    """Picks out the entries that bring something new, and totals each task's and model's run."""

    def __init__(self, *, edits: bool = False) -> None:
        """With `edits`, other text under a known id is a revision, and no conflict."""
        self.purged = 0
        self.runs: defaultdict[tuple[str, str | None], Counter[str]] = defaultdict(Counter)
        self._edits = edits

    def news(self, session: Session, batch: list[Entry]) -> list[Entry]:
        stored = stored_items(session, batch)
        has_evidence = any(entry.evidence for entry in batch)
        evidence = stored_evidence(session, (x.id for x in stored.values() if has_evidence))
        news = []
        for entry in batch:
            totals = self.runs[entry.task, entry.model]
            totals["total"] += 1
            totals["accepted"] += not entry.route.needs_person
            totals["audited"] += entry.route.audit
            if item := stored.get((entry.task, entry.key)):
                totals["known"] += 1
                if not self._is_news(session, entry, item):
                    continue
                same_text = item.text_digest == entry.text_digest
                if same_text and (item.id, entry.evidence_digest) in evidence:
                    entry = entry._replace(evidence=None)
            totals["news"] += 1
            news.append(entry)
        return news

    def _is_news(self, session: Session, entry: Entry, item: AnyRow) -> bool:
        if item.purged_at:
            self.purged += 1
            return False
        if item.text_digest == entry.text_digest or self._edits:
            return item.line_digest != entry.line_digest or _has_new_rate(entry, item)
        earlier = select(Revision.text_digest).where(Revision.item_id == item.id)
        if item.revision and entry.text_digest in session.scalars(earlier).all():
            return False  # the file is from before an edit
        raise _conflict(entry)


def check_items_after(session: Session, last_id: int, spool: Spool) -> int:
    """Look for conflicts with the items that others have stored meanwhile. Returns the last id."""
    latest = (
        select(Item.id, Item.key, Item.text_digest, Task.name)
        .join(Task, Task.id == Item.task_id)
        .where(Item.id > last_id)
        .order_by(Item.id)
    )
    for item in session.execute(latest.execution_options(yield_per=1_000)):
        entry = spool.find(item.name, item.key)
        if entry and item.text_digest not in (None, entry.text_digest):
            raise _conflict(entry)
        last_id = item.id
    return last_id


def _has_new_rate(entry: Entry, item: AnyRow) -> bool:
    """A doubtful line of release 0.1 reads the same at any audit rate, but its weight differs."""
    rate, stored = entry.route.sample_rate, item.sample_rate
    if rate is None or stored is None or item.rerouted or item.asked:
        return False
    return bool(rate > stored or (rate < stored and is_untouched(item)))


def _conflict(entry: Entry) -> Conflict:
    return Conflict(
        entry.number,
        f"id {quoted(entry.key)} of task {quoted(entry.task)} is already stored with "
        "other text. Give the new text a new id, or use another task name or database.",
    )
