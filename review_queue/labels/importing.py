"""Labels that people gave elsewhere become verdicts: all of them, or none."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from review_queue import limits
from review_queue.db import bulk, jobs
from review_queue.db.columns import AnyRow, digest, now
from review_queue.db.engine import Database
from review_queue.db.models import EventKind, ImportedLabel, Item, Prediction, Task
from review_queue.db.predictions import offered_labels
from review_queue.errors import BadRow, QueueError, quoted
from review_queue.labels import listing, matching, waiting
from review_queue.labels.outcome import Imported
from review_queue.labels.rows import GivenRow, LabelRow, LabelRows
from review_queue.tasks import settings
from review_queue.verdicts import copies, feed, history

_EXAMPLES = 5
_VERDICT_BYTES = 250  # the rows of an imported label and of its entry in the feed


def import_labels(
    database: Database,
    task: str | None,
    rows: Iterable[GivenRow],
    *,
    origin: str,
    uniform: bool = False,
    overwrite: bool = False,
) -> Imported:
    """Give each row's labels to the item with its id, or else to the items with its text.

    A `task` that is not there yet is created, and None means the only one. With `uniform`, the
    rows are a uniform sample of the task's texts. Without `overwrite`, the moderators' own verdicts
    stay, and the result says where they differ.
    """
    if task is not None and not (task.strip() and len(task) <= limits.NAME_CHARACTERS):
        raise QueueError(f"A task's name needs 1 to {limits.NAME_CHARACTERS} characters.")
    table = LabelRows(rows)
    with jobs.read_between(database) as session:
        name = task or listing.chosen_task(session, None).name
        # A task that is not there yet has no items, and no id is 0.
        known = settings.find_task(session, name) or Task(id=0)
        last_id = bulk.last_item_id(session)
        pairs = table.match(session, known.id)
        unmatched = table.unmatched()
        if known.id and unmatched and (line := listing.newest_line(session, known)):
            for row in unmatched:
                _verdict(row, line["labels"], known)
        texts = session.scalar(select(func.count()).where(Item.task_id == known.id)) or 0
    share = (len(pairs) + len(unmatched)) / max(texts + len(unmatched), 1)
    plan = {"origin": origin, "overwrite": overwrite, "uniform_share": share if uniform else None}
    counts, kept_ids = _run(database, name, known, plan, pairs, unmatched)
    # A text that was enqueued meanwhile has been missed both by the match and by the wait. If its
    # row does not fit it, the row goes on waiting, as it would had the text come a moment later.
    with suppress(BadRow):
        with jobs.read_between(database) as session:
            known = settings.task_named(session, name)
            latecomers = table.match(session, known.id, after=last_id) if unmatched else []
        if latecomers:
            counts += _run(database, name, known, plan, latecomers, [])[0]
            counts["waiting"] = len(table.unmatched())
    counts["edited"] = table.edited
    return Imported(task=name, rows=table.count, kept_ids=tuple(kept_ids), **counts)


def tasks_holding(database: Database, texts: Iterable[str]) -> dict[str, int]:
    """For each task that holds any of these texts, how many. Give it a thousand at most."""
    holding = (
        select(Task.name, func.count(Item.text_digest.distinct()))
        .join(Item, Item.task_id + 0 == Task.id)  # one pass over the items, not one for each task
        .where(Item.text_digest.in_({digest(text) for text in texts}))
        .group_by(Task.name)
    )
    with database.read() as session:
        return {row[0]: row[1] for row in session.execute(holding)}


def _run(
    database: Database,
    name: str,
    task: Task,
    plan: dict[str, Any],
    pairs: list[tuple[int, LabelRow]],
    unmatched: list[LabelRow],
) -> tuple[Counter[str], list[str]]:
    """Returns the counts, and the ids of a few items that the moderators decided otherwise."""
    kept_ids: list[str] = []
    with jobs.NewJob(database, "import") as job:
        for batch in bulk.batches(pairs, lambda _: 0):
            with database.read() as session:
                verdicts = _checked(session, task, dict(batch), kept_ids)
            job.add({"verdicts": verdicts}, room=len(batch) * _VERDICT_BYTES)
        for rows in bulk.batches(unmatched, lambda _: 0):
            work = [(row.key, row.text_digest, list(row.labels)) for row in rows]
            job.add({"waiting": work}, room=len(rows) * _VERDICT_BYTES)
        with job.commit() as (session, job_plan):
            job_plan |= plan | {"task": settings.register_task(session, name, None).id}
        counts = job.carry_out()
    return counts, kept_ids[: min(_EXAMPLES, counts["kept"])]


def _checked(
    session: Session, task: Task, rows: dict[int, LabelRow], kept_ids: list[str]
) -> list[tuple[int, int, list[str]]]:
    """Each item's id and revision, with the verdict in the labels that its newest line offers."""
    newest = (Prediction.item_id == Item.id) & (Prediction.run_id == Item.newest_run_id)
    items = (
        select(Item.id, Item.key, Item.revision, Item.verdict, Item.verdict_origin, Prediction.line)
        .add_columns((Item.round > Item.first_round).label("reopened"))
        .outerjoin(Prediction, newest)
        .where(Item.id.in_(rows))
        .order_by(Item.id)
    )
    verdicts = []
    for item in session.connection().execute(items.execution_options(yield_per=100)):
        row = rows[item.id]
        verdict = task.current_labels(row.labels)
        if item.line is not None and verdict != item.verdict:
            verdict = _verdict(row, offered_labels(json.loads(item.line)["labels"], task), task)
            differs = item.verdict not in (None, verdict) and item.verdict_origin is None
            if (differs or (item.reopened and not item.verdict)) and len(kept_ids) < _EXAMPLES:
                kept_ids.append(item.key)
        verdicts.append((item.id, item.revision, verdict))
    return verdicts


def _verdict(row: LabelRow, offered: Sequence[str], task: Task) -> list[str]:
    if verdict := matching.verdict_of(row.labels, offered, task):
        return verdict
    unknown = next(x for x in row.labels if matching.label_named(x, offered, task) is None)
    raise BadRow(
        row.number,
        f"{quoted(unknown)} is not among the task's labels, {quoted(list(offered), 400)}. "
        "Correct it, or run `secondlook labels add`.",
    )


def write_step(session: Session, plan: dict[str, Any], work: dict[str, Any]) -> Counter[str]:
    task = session.get_one(Task, plan["task"])
    source = {"task_id": task.id, "origin": plan["origin"], "created_at": now()}
    source["uniform"] = plan["uniform_share"] is not None
    if "verdicts" in work:
        return _write_verdicts(session, task, plan, source, work["verdicts"])
    rows = work["waiting"]
    keys, texts = [key for key, _, _ in rows if key], [text for key, text, _ in rows if not key]
    waiting.forget(session, task.id, keys, texts)
    names = ("key", "text_digest", "labels")
    new_rows = [source | dict(zip(names, row, strict=True)) for row in rows]
    bulk.add(session, ImportedLabel.__tablename__, new_rows)
    return Counter(waiting=len(rows))


def _write_verdicts(
    session: Session,
    task: Task,
    plan: dict[str, Any],
    source: dict[str, Any],
    work: list[tuple[int, int, list[str]]],
) -> Counter[str]:
    wanted = {item_id: (revision, labels) for item_id, revision, labels in work}
    locked = select(Item.__table__).where(Item.id.in_(wanted)).order_by(Item.id)
    items = session.connection().execute(locked.with_for_update(key_share=True)).all()
    counts: Counter[str] = Counter()
    changes: list[dict[str, Any]] = []
    imports: list[dict[str, Any]] = []
    for item in items:
        revision, labels = wanted[item.id]
        verdict, share = task.current_labels(labels), plan["uniform_share"]
        effect = _effect(item, verdict, overwrite=plan["overwrite"])
        if item.revision != revision:
            effect, share = "kept", None  # its text was edited during the import
        counts[effect] += 1
        if effect in ("decided", "corrected", "overwritten"):
            columns = matching.verdict_columns(item._asdict(), verdict, plan["origin"], share)
            columns |= {"changed_at": source["created_at"], "held_by": None, "held_until": None}
            changes.append({"id": item.id} | columns)
            about = {"item_id": item.id, "revision": revision}
            imports.append(source | about | {"labels": verdict, "replaced": item.verdict})
        elif share is not None and effect != "purged":
            # Without the texts that people had decided already, the sample would not be uniform.
            changes.append({"id": item.id} | matching.sample_columns(item._asdict(), share))
    bulk.update_items(session, changes)
    bulk.add(session, ImportedLabel.__tablename__, imports)
    waiting.forget(session, task.id, [x.key for x in items], [x.text_digest for x in items])
    _announce(session, imports)
    return counts


def _announce(session: Session, imports: list[dict[str, Any]]) -> None:
    """Tell the items' histories, the copies that follow them, and the feed."""
    events = [
        history.event(
            x["item_id"],
            EventKind.IMPORT,
            labels=x["labels"],
            origin=x["origin"],
            replaced=x["replaced"],
        )
        for x in imports
    ]
    history.append(session, events)
    changed = [row["item_id"] for row in imports]
    for item in copies.followed_among(session, changed):
        changed += copies.follow(session, item)
    feed.publish_by_id(session, changed)


def _effect(item: AnyRow, verdict: list[str], *, overwrite: bool) -> str:
    """The field of `Imported` under which the item counts."""
    if item.purged_at:
        return "purged"
    if item.verdict == verdict:
        return "same"
    if item.verdict is None:
        # A lead or an appeal has asked for a fresh look, which an older table must not cut short.
        return "kept" if item.round > item.first_round and not overwrite else "decided"
    if item.verdict_origin is not None:
        return "corrected"
    return "overwritten" if overwrite else "kept"
