"""Renaming, merging and adding labels.

Lines and decisions keep the names that they came with, and are read through the task's table of
former names. So a former name always means its successor, and cannot be given to another label.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from review_queue import limits
from review_queue.calibrators import history as calibrators
from review_queue.db import bulk, jobs
from review_queue.db.columns import AnyRow
from review_queue.db.engine import Database
from review_queue.db.models import Appeal, Draft, Item, LabelChange, Revision, Task
from review_queue.errors import QueueError, quoted
from review_queue.labels import listing
from review_queue.verdicts import feed, settling

_LABELLED = (Item.label, Item.routed_label, Item.verdict, Item.ballots, Item.overruled)


def rename(database: Database, task_name: str | None, old: str, new: str) -> Counter[str]:
    """Counts the items whose `final` labels changed."""
    return _replace(database, task_name, "rename", old, new)


def merge(database: Database, task_name: str | None, old: str, into: str) -> Counter[str]:
    """Counts the items whose `final` labels changed, and the disputes that are now `settled`."""
    return _replace(database, task_name, "merge", old, into)


def add(database: Database, task_name: str | None, new: str, description: str = "") -> None:
    with jobs.read_between(database) as session:
        seen = listing.chosen_task(session, task_name)
        offered = listing.newest_line(session, seen).get("labels", list(seen.added_labels))
    _check_new_name(seen, new, offered)
    if len(offered) >= limits.LABELS:
        raise QueueError(f"The task has {limits.LABELS:,} labels, which is the limit.")
    with database.write() as session:
        task = _lock_unchanged(session, seen)
        task.added_labels = task.added_labels | {new: description.strip()}
        session.add(LabelChange(task_id=task.id, kind="add", new=new))
        calibrators.end_calibrators(session, task.id)


def _replace(
    database: Database, task_name: str | None, kind: str, old: str, new: str
) -> Counter[str]:
    with jobs.read_between(database) as session:
        seen = listing.chosen_task(session, task_name)
        labels = listing.labels_in_use(session, seen)
        ranges = list(_id_ranges(session, seen.id))
    for label in (old, new) if kind == "merge" else (old,):
        _check_known(seen, label, labels)
    if old == new:
        raise QueueError(f"Both names are {quoted(old)}, so there is nothing to {kind}.")
    if kind == "rename" and seen.current_label(new) != old:  # it may take its former name back
        _check_new_name(seen, new, labels)

    with jobs.NewJob(database, "rename") as job:
        for id_range in ranges:
            job.add(id_range)
        with job.commit() as (session, plan):
            task = _lock_unchanged(session, seen)
            _note_successor(task, old, new)
            session.add(LabelChange(task_id=task.id, kind=kind, old=old, new=new))
            session.flush()
            calibrators.follow_labels(session, task, merged=kind == "merge")
            plan["task"] = task.id
        return job.carry_out()


def _check_known(task: Task, label: str, labels: list[str]) -> None:
    if label in task.renamed_labels:
        raise QueueError(f"{quoted(label)} is called {quoted(task.current_label(label))} by now.")
    if label not in labels:
        raise QueueError(
            f"The task {quoted(task.name)} has no label {quoted(label)}. "
            f"Its labels are {quoted(labels, 400)}."
        )


def _check_new_name(task: Task, name: str, labels: list[str]) -> None:
    if not name.strip() or len(name) > limits.LABEL_CHARACTERS:
        raise QueueError(f"A label needs 1 to {limits.LABEL_CHARACTERS:,} characters.")
    if name in labels:
        raise QueueError(
            f"The task has the label {quoted(name)} already. To make one label of two, "
            "use `secondlook labels merge`."
        )
    if name in task.renamed_labels:
        raise QueueError(
            f"{quoted(name)} is a former name of {quoted(task.current_label(name))}, and still "
            "means that in older files. Choose another name."
        )


def _lock_unchanged(session: Session, seen: Task) -> Task:
    task = session.get_one(Task, seen.id, with_for_update={"key_share": True})
    if (task.renamed_labels, task.added_labels) != (seen.renamed_labels, seen.added_labels):
        raise QueueError("Someone else has just changed the task's labels. Look, then try again.")
    return task


def _note_successor(task: Task, old: str, new: str) -> None:
    former = {name: new if now == old else now for name, now in task.renamed_labels.items()}
    task.renamed_labels = {name: now for name, now in (former | {old: new}).items() if name != now}
    added: dict[str, str] = {}
    for label, description in task.added_labels.items():
        added.setdefault(new if label == old else label, description)
    task.added_labels = added


def _id_ranges(session: Session, task_id: int) -> Iterator[tuple[int, int | None]]:
    """Ranges that each hold a batch of the task's items. The last is open, for any newcomers."""
    low = 0
    later = select(Item.id).where(Item.task_id + 0 == task_id).order_by(Item.id)
    while high := session.scalar(later.where(Item.id > low).offset(bulk.BATCH_ROWS - 1).limit(1)):
        yield low, high
        low = high
    yield low, None


def write_step(
    session: Session, plan: dict[str, Any], work: tuple[int, int | None]
) -> Counter[str]:
    """Give today's names to the labels of the items in one range of ids."""
    task = session.get_one(Task, plan["task"])
    low, high = work[0], work[1] or bulk.last_item_id(session)
    in_range = (Item.id > low, Item.id <= high, Item.task_id + 0 == task.id)
    # All are locked, since one that is being decided just now may be about to get a former name.
    items = select(Item.id, Item.state, *_LABELLED).where(*in_range).order_by(Item.id)
    changes, finals, disputes = [], [], []
    for item in session.connection().execute(items.with_for_update(key_share=True)).all():
        columns = _renamed(item, task)
        if any(item._mapping[name] != value for name, value in columns.items()):
            changes.append({"id": item.id} | columns)
            final = "label" if item.state == "accepted" else "verdict"
            if columns[final] != item._mapping[final]:
                finals.append(item.id)
            if item.state == "disputed":
                disputes.append(item.id)
    bulk.update_items(session, changes)
    _rename_elsewhere(session, task, in_range)
    feed.publish_by_id(session, finals)
    return Counter(final=len(finals), settled=sum(_settle(session, task, x) for x in disputes))


def _rename_elsewhere(session: Session, task: Task, in_range: Sequence[Any]) -> None:
    """Drafts, appeals and earlier revisions are compared with today's labels, so they follow."""
    for draft in session.scalars(
        select(Draft).join(Item).where(*in_range).with_for_update(of=Draft)
    ):
        draft.labels = task.current_labels(draft.labels)
    for appeal in session.scalars(select(Appeal).join(Item).where(*in_range)):
        appeal.labels = task.current_labels(appeal.labels)
    for revision in session.scalars(select(Revision).join(Item).where(*in_range)):
        revision.label = task.current_label(revision.label)
        revision.verdict = revision.verdict and task.current_labels(revision.verdict)


def _renamed(item: AnyRow, task: Task) -> dict[str, Any]:
    label = task.current_label(item.label)
    verdict = item.verdict and task.current_labels(item.verdict)
    return {
        "label": label,
        "routed_label": task.current_label(item.routed_label),
        "verdict": verdict,
        "ballots": item.ballots and sorted(map(task.current_labels, item.ballots)),
        "overruled": label not in verdict if verdict and label else None,
    }


def _settle(session: Session, task: Task, item_id: int) -> bool:
    """Whether a merge has made the people who disagreed on this item agree."""
    item = session.get_one(Item, item_id, populate_existing=True)
    settling.settle(session, item, min(task.decisions_needed, item.votes))
    return item.state == "decided"
