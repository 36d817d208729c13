"""Reading items: one with its prediction and history, or a filtered page of them."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Text, func, or_, select, type_coerce
from sqlalchemy.orm import Session

from review_queue.db.columns import AnyRow, storable
from review_queue.db.engine import is_postgresql
from review_queue.db.models import Decision, Guidelines, Item, ItemText, Prediction, Run, Task, User
from review_queue.db.predictions import read_prediction

PAGE = 50
SNIPPET = 240
# A search reads this many ids at first, then this many at a time, for this long.
_FIRST_WINDOW = 2_000
_WINDOW = 20_000
_SECONDS = 0.25


def predictions(session: Session, item_id: int) -> list[tuple[Run, dict[str, Any]]]:
    """The item's latest predictions, newest first."""
    runs = select(Run).join(Prediction).where(Prediction.item_id == item_id)
    return [
        (run, read_prediction(session, item_id, run.id))
        for run in session.scalars(runs.order_by(Run.id.desc()).limit(20))
    ]


def history(session: Session, item_id: int) -> list[AnyRow]:
    """Each decision, oldest first, with its author's `name` and the guidelines' `version`."""
    rows = session.execute(
        select(Decision, User.name, Guidelines.version)
        .join(User, User.id == Decision.user_id)
        .outerjoin(Guidelines, Guidelines.id == Decision.guidelines_id)
        .where(Decision.item_id == item_id)
        .order_by(Decision.id)
    )
    return list(rows)


@dataclass(frozen=True, kw_only=True)
class Filter:
    search: str = ""
    """Part of the text in any letter case, or a whole id."""
    task_id: int | None = None
    state: str = ""
    label: str = ""
    """One of the final labels."""
    only: str = ""
    """Either "audit" or "overruled", to list only such items."""


@dataclass(frozen=True)
class Page:
    rows: list[AnyRow]
    """Each has an `Item`, its `task` name and a `snippet`."""
    before: int | None
    """Where the next page starts; None at the end."""
    cut_short: bool
    """Whether the search ran out of time before it had filled the page."""


def page(session: Session, wanted: Filter, before: int | None = None) -> Page:
    """Items below the id `before`, newest first.

    A search that matches little would read every text. So it reads a window of ids at a time,
    and when its time is up it says where it got to.
    """
    top = (session.scalar(select(func.max(Item.id))) or 0) + 1
    high = min(before or top, top)
    matching = select(Item.id).where(*_conditions(wanted)).order_by(Item.id.desc())
    by_id: list[AnyRow] = []
    if wanted.search and before is None:
        by_id = _rows(session, session.scalars(matching.where(Item.key == wanted.search)).all())

    found: list[int] = []
    deadline, window = time.monotonic() + _SECONDS, _FIRST_WINDOW
    while high > 1 and len(found) <= PAGE:
        if window == _WINDOW and time.monotonic() > deadline:
            return Page(by_id + _rows(session, found), high, cut_short=True)
        low = high - window
        query = matching.where(Item.id >= low, Item.id < high)
        if wanted.search:
            query = query.join(ItemText).where(
                *(ItemText.item_id >= low, ItemText.item_id < high, Item.key != wanted.search),
                _contains(session, wanted.search),
            )
        found += session.scalars(query.limit(PAGE + 1 - len(found)))
        high, window = low, _WINDOW
    last = found[PAGE - 1] if len(found) > PAGE else None
    return Page(by_id + _rows(session, found[:PAGE]), last, cut_short=False)


def _conditions(wanted: Filter) -> list[ColumnElement[bool]]:
    conditions = []
    if wanted.task_id is not None:
        conditions.append(Item.task_id + 0 == wanted.task_id)  # keeps the planner on the id range
    if wanted.state:
        conditions.append(Item.state == wanted.state)
    if wanted.label:
        label = storable(wanted.label).lower()
        verdict = func.lower(type_coerce(Item.verdict, Text))
        accepted = or_(Item.label == wanted.label, func.lower(Item.label, type_=Text) == label)
        conditions.append(
            verdict.contains(json.dumps(wanted.label).lower(), autoescape=True)
            | ((Item.state == "accepted") & accepted)
        )
    if wanted.only == "audit":
        conditions.append(Item.audit.is_(True))
    if wanted.only == "overruled":
        conditions.append(Item.overruled.is_(True))
    return conditions


def _contains(session: Session, search: str) -> ColumnElement[bool]:
    text, search = type_coerce(ItemText.text, Text), storable(search)
    if is_postgresql(session):
        return text.icontains(search, autoescape=True)
    if search.isascii():
        return text.contains(search, autoescape=True)  # SQLite's LIKE ignores ASCII case only
    return func.instr(func.casefold(text), search.casefold()) > 0


def _rows(session: Session, ids: Sequence[int]) -> list[AnyRow]:
    snippet = type_coerce(func.substr(ItemText.text, 1, SNIPPET), ItemText.text.type)
    rows = session.execute(
        select(Item, Task.name.label("task"), snippet.label("snippet"))
        .join(Task)
        .outerjoin(ItemText)
        .where(Item.id.in_(ids))
        .order_by(Item.id.desc())
    )
    return list(rows)
