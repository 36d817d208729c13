"""Authors: their earlier verdicts, and those whose every text a person reads."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from sqlalchemy import bindparam, delete, select
from sqlalchemy.orm import Session

from review_queue.db.columns import AnyRow
from review_queue.db.models import Item, User, WatchedAuthor, final_labels

LATEST = 200
"""An author's record is of this many of their texts."""

_AUTHOR = bindparam("author", type_=Item.author.type)
_TEXTS = (
    select(Item.state, Item.label, Item.scores, Item.verdict)
    .where(Item.author == _AUTHOR, Item.task_id + 0 == bindparam("task"))
    .where(Item.id != bindparam("item"))
    .order_by(Item.id.desc())
    .limit(LATEST)
)
_WATCHED = select(WatchedAuthor.task_id, WatchedAuthor.author).where(
    WatchedAuthor.author.in_(bindparam("authors"))
)


@dataclass(frozen=True)
class Record:
    """How an author's other texts in a task ended. Each list has labels with their counts."""

    author: str
    by_people: list[tuple[str, int]]
    by_model: list[tuple[str, int]]
    texts: int


def record(session: Session, item: Item | AnyRow) -> Record | None:
    if item.author is None:
        return None
    wanted = {"author": item.author, "task": item.task_id, "item": item.id}
    rows = session.connection().execute(_TEXTS, wanted).all()
    by_people, by_model = (
        Counter(x for row in rows if row.state == state for x in final_labels(row) or ())
        for state in ("decided", "accepted")
    )
    return Record(item.author, by_people.most_common(), by_model.most_common(), len(rows))


def watched_among(session: Session, authors: Collection[str]) -> set[tuple[int, str]]:
    """Pairs of a task's id and an author."""
    rows = session.connection().execute(_WATCHED, {"authors": list(authors)}) if authors else ()
    return {(row.task_id, row.author) for row in rows}


def watched(session: Session, task_id: int) -> Sequence[AnyRow]:
    """Each with its `author`, `created_at`, and the `name` of the lead who asked."""
    rows = select(WatchedAuthor.author, WatchedAuthor.created_at, User.name).join(User)
    of_task = rows.where(WatchedAuthor.task_id == task_id)
    return session.execute(of_task.order_by(WatchedAuthor.author)).all()


def watch(session: Session, task_id: int, author: str, user_id: int) -> None:
    """The caller has locked the task."""
    if session.get(WatchedAuthor, (author, task_id)) is None:
        session.add(WatchedAuthor(author=author, task_id=task_id, user_id=user_id))


def stop_watching(session: Session, task_id: int, author: str) -> None:
    session.execute(delete(WatchedAuthor).filter_by(author=author, task_id=task_id))
