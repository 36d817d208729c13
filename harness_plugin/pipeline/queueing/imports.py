"""Brings labels that people gave elsewhere into the queue, and finds the task that they are for."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path

from sqlalchemy import exists, select
from sqlalchemy.orm import Session

from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.label_set import LabelSet
from harness_plugin.core.settings import suggest
from harness_plugin.files.documents import Documents
from harness_plugin.files.label_table import label_set_of, read_labels
from harness_plugin.files.rows import Layout
from review_queue.db import jobs
from review_queue.db.engine import Database, open_database
from review_queue.db.models import Item, Task
from review_queue.errors import BadRow, QueueError
from review_queue.labels.importing import import_labels, tasks_holding
from review_queue.labels.listing import newest_line
from review_queue.live import setups

_SAMPLED_TEXTS = 1000
"""Enough to notice a task that holds one in a hundred of a file's texts."""


def import_file(
    path: Path, layout: Layout, *, db: str | None, task: str | None, uniform: bool, overwrite: bool
) -> Iterator[str]:
    """Import a table's labels, all or none, and yield what the user should hear."""
    with _opened(db) as database:
        with jobs.read_between(database) as session:
            tasks = {row.name: row for row in session.scalars(select(Task))}
            name = _only_task(list(tasks)) if task is None else task
            label_set = _label_set(session, tasks[name]) if name in tasks else None
        with closing(read_labels(path, label_set, layout)) as documents:
            yield from documents.notes
            if tasks and name not in tasks:
                _refuse_misspelt_task(database, name, list(tasks), documents)
            if label_set is None:
                found = dict.fromkeys(label for x in documents for label in x.gold or ())
                yield (
                    f"The task {name} has no texts yet, so the labels are taken as written: "
                    f"{', '.join(found)}. Score it with labels of these names."
                )
            yield _import(database, name, documents, path, uniform=uniform, overwrite=overwrite)


def import_gold(
    db: str | None, task: str, documents: Documents, path: Path, *, uniform: bool
) -> str:
    """Import the gold labels of a file that has just been scored."""
    with _opened(db) as database:
        return _import(database, task, documents, path, uniform=uniform, overwrite=False)


def new_task_warning(db: str | None, task: str, documents: Documents) -> str | None:
    """What to say where `task` is new, and another task holds some of these texts."""
    with _opened(db) as database:
        with database.read() as session:
            if session.scalar(select(exists().where(Item.task_id == Task.id, Task.name == task))):
                return None
        texts = _sample(documents)
        holders = tasks_holding(database, texts)
    if not holders:
        return None
    old = max(holders, key=lambda name: holders[name])
    among = "these" if len(documents) <= _SAMPLED_TEXTS else f"a sample of {len(texts):,} of these"
    return (
        f"This starts the new task {task}, but the task {old} holds {holders[old]:,} of {among} "
        "texts, and its verdicts do not count for another task. To continue the old one, stop and "
        f"add --task {shlex.quote(old)} beside --labels, or write `name: {old}` in the label set."
    )


@contextmanager
def _opened(db: str | None) -> Iterator[Database]:
    try:
        with open_database(db) as database:
            yield database
    except QueueError as error:
        raise SecondlookError(error.message) from None


def _import(
    database: Database,
    task: str,
    documents: Documents,
    path: Path,
    *,
    uniform: bool,
    overwrite: bool,
) -> str:
    rows = ((x.id or None, x.text or None, x.gold) for x in documents if x.gold)
    try:
        return str(
            import_labels(
                database, task, rows, origin=path.name, uniform=uniform, overwrite=overwrite
            )
        )
    except BadRow as error:
        # The queue counts the rows that it was given, and the user needs the file's own lines.
        place = documents.place_of_labelled
        cause = re.sub(
            r"(?:(?<=which )|(?<=also on ))row (\d+)", lambda x: place(int(x[1])), error.cause
        )
        raise SecondlookError(f"{path}, {place(error.number)}: {cause}") from None


def _only_task(names: Sequence[str]) -> str:
    if len(names) == 1:
        return names[0]
    choice = f"The tasks are: {', '.join(sorted(names))}." if names else "The queue has none yet."
    raise SecondlookError(f"Which task are these labels for? Name it with --task. {choice}")


def _label_set(session: Session, task: Task) -> LabelSet | None:
    """The task's labels, with all other words for them as synonyms. None while it has no texts."""
    if not (line := newest_line(session, task)):
        return None
    synonyms = defaultdict(list, line.get("synonyms") or {})
    for former, label in task.renamed_labels.items():
        synonyms[label].append(former)
    if task.name in setups.every_setup(session):  # Lines lack the words that the model says.
        for label in setups.content_of(session, task.name)["label_set"]["labels"]:
            synonyms[task.current_label(label["name"])] += filter(None, [label["answer"]])
    return label_set_of(task.name, line["labels"], synonyms)


def _refuse_misspelt_task(
    database: Database, name: str, names: Sequence[str], documents: Documents
) -> None:
    """Labels may come before their texts, but not for texts that are under another name."""
    texts = _sample(documents)
    if not texts or tasks_holding(database, texts):
        raise SecondlookError(f"The queue has no task {name!r}. {suggest(name, names)}")


def _sample(documents: Documents) -> list[str]:
    step = -(-len(documents) // _SAMPLED_TEXTS)
    return list({x.text: None for x in islice(documents, 0, None, step) if x.text})
