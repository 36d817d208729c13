"""A filtered page of items, and the search in their texts."""

import json
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Text, false, func, or_, select, type_coerce
from sqlalchemy.orm import Session

from review_queue.db.columns import storable
from review_queue.db.engine import is_postgresql
from review_queue.db.models import Item, ItemText, Task

PAGE = 50
SNIPPET = 240
SEARCH_CHARACTERS = 1_000
"""SQLite refuses a pattern of over 50,000 bytes, and a character may take a dozen in one."""
_BEFORE_MATCH = 40
"""A snippet shows so many characters before a match, which then fits in its first line or two."""
# Keyboards and phones choose among these for what their users mean as one character.
_ALIKE = ("'\u2019\u2018\u02bc", '"\u201c\u201d\u201e')
# A search reads this many ids at first, then this many at a time, for this long.
_FIRST_WINDOW = 2_000
_WINDOW = 20_000
_SECONDS = 0.25


@dataclass(frozen=True, kw_only=True)
class Filter:
    search: str = ""
    """Part of the text in any letter case, or a whole id."""
    task_id: int | None = None
    state: str = ""
    label: str = ""
    """One of the final labels."""
    only: str = ""
    """One of "audit", "overruled" and "begun", to list only such items."""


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


def page(session: Session, wanted: Filter, before: int | None = None) -> Page:
    """Items below the id `before`, newest first.

    A search that matches little would read every text. So it reads a window of ids at a time,
    and when its time is up it says where it got to.
    """
    top = (session.scalar(select(func.max(Item.id))) or 0) + 1
    high = min(before or top, top)
    matching = select(Item.id).where(*_conditions(wanted)).order_by(Item.id.desc())
    by_id: list[int] = []
    if wanted.search and before is None:
        exact = Item.key == wanted.search
        by_id += session.scalars(matching.where(exact, *_has_label(session, wanted.label, exact)))

    found: list[int] = []
    deadline, window = time.monotonic() + _SECONDS, _FIRST_WINDOW
    while high > 1 and len(found) <= PAGE:
        if window == _WINDOW and time.monotonic() > deadline:
            return Page(_rows(session, by_id + found, wanted.search), high, cut_short=True)
        low = high - window
        within = (Item.id >= low) & (Item.id < high)
        query = matching.where(within, *_has_label(session, wanted.label, within))
        if wanted.search:
            query = query.join(ItemText).where(
                *(ItemText.item_id >= low, ItemText.item_id < high, Item.key != wanted.search),
                _contains(session, wanted.search),
            )
        found += session.scalars(query.limit(PAGE + 1 - len(found)))
        high, window = low, _WINDOW
    last = found[PAGE - 1] if len(found) > PAGE else None
    return Page(_rows(session, by_id + found[:PAGE], wanted.search), last, cut_short=False)


def _conditions(wanted: Filter) -> list[ColumnElement[bool]]:
    conditions = []
    if wanted.task_id is not None:
        conditions.append(Item.task_id + 0 == wanted.task_id)  # keeps the planner on the id range
    if wanted.state:
        conditions.append(Item.state == wanted.state)
    if wanted.only == "audit":
        conditions.append(Item.audit.is_(True))
    if wanted.only == "overruled":
        conditions.append(Item.overruled.is_(True))
    if wanted.only == "begun":
        conditions += [Item.state == "open", Item.votes > 0]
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


def _contains(session: Session, search: str) -> ColumnElement[bool]:
    text, search = type_coerce(ItemText.text, Text), storable(search)
    if search.isascii() and not any(alike[0] in search for alike in _ALIKE):
        if is_postgresql(session):
            return text.icontains(search, autoescape=True)
        return text.contains(search, autoescape=True)  # SQLite's LIKE ignores ASCII case only
    if is_postgresql(session):
        return text.regexp_match(_regular_expression(search))
    patterns = ("".join(map(_in_glob, spelling)) for spelling in _spellings(search))
    return or_(*(text.bool_op("GLOB")(f"*{pattern}*") for pattern in patterns))


def _spellings(search: str) -> list[list[str]]:
    """For each way to spell the search, the characters that may stand at each of its places."""

    def forms(character: str) -> str:
        cases = {character, character.lower(), character.upper(), character.upper().lower()}
        alike = next((each for each in _ALIKE if character in each), None)
        return alike or "".join(sorted(case for case in cases if len(case) == 1))

    both = (search, search.casefold())  # which differ for "ß"
    return [list(each) for each in {tuple(map(forms, words)) for words in both}]


def _in_glob(forms: str) -> str:
    return f"[{forms}]" if len(forms) > 1 or forms in "*?[" else forms


def _regular_expression(search: str) -> str:
    """Python and PostgreSQL read it alike."""
    return "|".join(
        "".join(f"[{forms}]" if len(forms) > 1 else re.escape(forms) for forms in spelling)
        for spelling in _spellings(search)
    )


def _rows(session: Session, ids: Sequence[int], search: str) -> list[Row]:
    start = type_coerce(func.substr(ItemText.text, 1, SNIPPET), ItemText.text.type)
    found = session.execute(
        select(Item, Task, ItemText.text if search else start)
        .join(Task)
        .outerjoin(ItemText)
        .where(Item.id.in_(ids))
    )
    rows = {item.id: Row(item, task, _snippet(text or "", search)) for item, task, text in found}
    return [rows[item_id] for item_id in ids]


def _snippet(text: str, search: str) -> tuple[str, str, str]:
    match = re.search(_regular_expression(search), text) if search else None
    if match is None:
        return text[:SNIPPET], "", ""
    start = max(0, match.start() - _BEFORE_MATCH)
    before = text[start : match.start()]
    if start:
        before = "…" + before.split(" ", 1)[-1]  # without the half of a word
    return before, match[0], text[match.end() : match.end() + SNIPPET]
