"""A filtered page of items."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Text, and_, exists, false, func, or_, select, type_coerce
from sqlalchemy.orm import Session

from review_queue.db import bulk
from review_queue.db.columns import AnyRow
from review_queue.db.models import Appeal, Arrival, Item, ItemText, NearCopy, Task
from review_queue.items.search import SNIPPET, Search
from review_queue.review import batches
from review_queue.tasks import settings
from review_queue.verdicts.copies import context_of

PAGE = 50
# A search reads this many ids at first, then this many at a time, for this long.
_FIRST_WINDOW = 2_000
_WINDOW = 20_000
_SECONDS = 0.25
_IS_APPEALED = exists().where(Appeal.item_id == Item.id, Appeal.round == Item.round)
ONLY: dict[str, tuple[str, ColumnElement[bool]]] = {
    "appealed": ("Open appeals", _IS_APPEALED & Item.state.in_(("open", "disputed"))),
    "reported": ("Reported", Item.reports > 0),
    "audit": ("Audit sample", Item.audit | Item.spot_check),
    "overruled": ("Model overruled", Item.overruled.is_(True)),
    "begun": ("Partly decided", Item.state.in_(("open", "accepted")) & (Item.votes > 0)),
}


@dataclass(frozen=True, kw_only=True)
class Filter:
    search: str = ""
    """Words of the text, the shown fields or the author, or a whole id."""
    task_id: int | None = None
    state: str = ""
    label: str = ""
    """One of the final labels."""
    only: str = ""
    """One of `ONLY`."""
    author: str = ""
    like: int | None = None
    """An item, to list its copies and near-copies."""


@dataclass(frozen=True)
class Row:
    item: Item
    task: Task
    snippet: tuple[str, str, str]
    """Some of the text: what comes before the match, the match, and what follows."""


@dataclass(frozen=True)
class Page:
    rows: list[Row]
    before: int | None
    """Where the next page starts; None at the end."""
    cut_short: bool
    """Whether the search ran out of time before it had filled the page."""


def page(
    session: Session, wanted: Filter, before: int | None = None, *, long: bool = False
) -> Page:
    """Items below the id `before`, newest first.

    A search that matches little would read every text. So it reads a window of ids at a time,
    and when its time is up it says where it got to.
    """
    size = batches.MOST_ITEMS if long else PAGE
    top = bulk.last_item_id(session) + 1
    high, finder = min(before or top, top), _Finder(session, wanted)
    by_id = finder.by_id() if wanted.search and before is None else []
    found: list[int] = []
    is_indexed = wanted.author or wanted.like is not None
    deadline, window = time.monotonic() + _SECONDS, top if is_indexed else _FIRST_WINDOW
    while high > 1 and len(found) <= size:
        if window == _WINDOW and time.monotonic() > deadline:
            return Page(_rows(session, by_id + found, finder.search), high, cut_short=True)
        some, high = finder.between(high - window, high, size + 1)
        found += some
        window = top if is_indexed else _WINDOW
    last = found[size - 1] if len(found) > size else None
    return Page(_rows(session, by_id + found[:size], finder.search), last, cut_short=False)


def unscored(session: Session, wanted: Filter) -> Sequence[AnyRow]:
    """The posted texts that wait for a model, if the filter names their id or their author."""
    if not (wanted.search or wanted.author):
        return []
    start = func.substr(Arrival.text, 1, SNIPPET, type_=Arrival.text.type).label("text")
    query = select(Arrival.key, Task.name, start).join(Task).order_by(Arrival.id.desc())
    if wanted.search:
        query = query.where((Arrival.key == wanted.search) | (Arrival.author == wanted.search))
    if wanted.author:
        query = query.where(Arrival.author == wanted.author)
    if wanted.task_id is not None:
        query = query.where(Task.id == wanted.task_id)
    return session.execute(query.limit(PAGE)).all()


def similar_to(item: Item) -> ColumnElement[bool]:
    """The item, its exact copies and its near-copies."""
    group = select(NearCopy.group_id).filter_by(item_id=item.id).scalar_subquery()
    exact = select(Item.id).where(Item.copy_digest == (item.copy_digest or b""))
    near = select(NearCopy.item_id).where(NearCopy.group_id == group)
    return Item.id.in_(near.union(exact.where(Item.task_id + 0 == item.task_id)))


class _Finder:
    def __init__(self, session: Session, wanted: Filter) -> None:
        self._session, self._wanted, self.search = session, wanted, Search(wanted.search)
        self._filters = self._conditions()
        tasks = settings.all_tasks(session) if wanted.search else []
        # A hidden field may hold the answer, so a search must not tell what is in it.
        self._shown = {
            task.id: settings.shown_columns(session, task)
            for task in tasks
            if wanted.task_id in (None, task.id)
        }

    def by_id(self) -> list[int]:
        return list(self._session.scalars(self._among(Item.key == self._wanted.search)))

    def between(self, low: int, high: int, most: int) -> tuple[list[int], int]:
        """The matches from `high` downward, and the id down to which it has looked."""
        query = self._among((Item.id >= low) & (Item.id < high))
        in_fields = any(self._shown.values())
        if self.search.words:
            query = query.join(ItemText).where(
                *(ItemText.item_id >= low, ItemText.item_id < high),
                Item.key != self._wanted.search,
                *self.search.conditions(self._session, in_fields=in_fields),
            )
        if in_fields:
            query = query.add_columns(Item.task_id, Item.author, ItemText.text, ItemText.fields)
        rows = self._session.execute(query.limit(most)).all()
        found = [row.id for row in rows if not in_fields or self._matches(row)]
        return found, rows[-1].id if len(rows) == most else low

    def _matches(self, row: AnyRow) -> bool:
        context = context_of(row.fields, self._shown[row.task_id])
        return self.search.matches([row.text, row.author or "", *context.values()])

    def _among(self, some: ColumnElement[bool]) -> Any:
        among = and_(some, *self._filters)
        labelled = _has_label(self._session, self._wanted.label, among)
        return select(Item.id).where(among, *labelled).order_by(Item.id.desc())

    def _conditions(self) -> list[ColumnElement[bool]]:
        wanted, conditions = self._wanted, []
        if wanted.task_id is not None:
            conditions.append(Item.task_id + 0 == wanted.task_id)  # keeps the planner on the ids
        if wanted.state:
            conditions.append(Item.state == wanted.state)
        if wanted.only in ONLY:
            conditions.append(ONLY[wanted.only][1])
        if wanted.author:
            conditions.append(Item.author == wanted.author)
        if wanted.like is not None:
            item = self._session.get(Item, wanted.like)
            conditions.append(similar_to(item) if item else false())
        return conditions


def _has_label(
    session: Session, label: str, among: ColumnElement[bool]
) -> list[ColumnElement[bool]]:
    """Neither database ignores case in every script, so the spellings in use are compared here."""
    if not label:
        return []
    wanted = label.casefold()
    used = session.execute(select(Item.label, Item.verdict).where(among).distinct()).all()
    guesses = {guess for guess, _ in used if guess.casefold() == wanted}
    spellings = {x for _, verdict in used for x in verdict or () if x.casefold() == wanted}
    verdict = type_coerce(Item.verdict, Text)
    named = [verdict.contains(json.dumps(each), autoescape=True) for each in spellings]
    return [or_(false(), *named, (Item.state == "accepted") & Item.label.in_(guesses))]


def _rows(session: Session, ids: Sequence[int], search: Search) -> list[Row]:
    found = session.execute(
        select(Item, Task, ItemText.text).join(Task).outerjoin(ItemText).where(Item.id.in_(ids))
    )
    rows = {item.id: Row(item, task, search.snippet(text or "")) for item, task, text in found}
    return [rows[item_id] for item_id in ids]
