"""What stands beside a text besides its fields: readers' reports, and texts like it."""

from dataclasses import dataclass
from itertools import permutations
from typing import Any

from sqlalchemy import bindparam, exists, func, literal_column, select
from sqlalchemy.orm import Session

from review_queue.db.columns import AnyRow, Id
from review_queue.db.models import CurrentDecision, Item, ItemText, NearCopy, Report, Task
from review_queue.near_copies.likeness import Difference, Wording, differences, words_in
from review_queue.review import batches
from review_queue.verdicts import copies

REASONS_SHOWN = 10
MOST_NEAR_COPIES = 100
"""A person can look through so many. The rest of a larger flood comes with the next item."""

_REASONS = (
    select(Report.reason, func.count().label("count"))
    .where(Report.item_id == bindparam("item"), Report.reason != "")
    .group_by(Report.reason)
    .order_by(func.count().desc(), func.max(Report.id).desc())
    .limit(REASONS_SHOWN)
)
_HAS_ACTED = exists().where(
    CurrentDecision.item_id == Item.id, CurrentDecision.user_id == bindparam("user", type_=Id)
)
_MEMBERS = (
    select(Item, ItemText.text, ItemText.fields)
    .select_from(NearCopy)
    .join(Item, Item.id == NearCopy.item_id)
    .join(ItemText, ItemText.item_id == Item.id)
    .where(NearCopy.group_id == bindparam("group"), Item.copy_digest != bindparam("digest"))
    # What is appealed or reported has words beside it, which someone must read.
    .where(Item.round == Item.first_round, Item.reports == 0, ~copies.WAITS_FOR_A_COPY, ~_HAS_ACTED)
    .order_by(NearCopy.item_id.desc())
    .limit(10 * MOST_NEAR_COPIES)
)
_OPEN, _ACCEPTED = (Item.state == literal_column(f"'{x}'") for x in ("open", "accepted"))


@dataclass(frozen=True)
class Member:
    """A near-copy that nobody has settled, beside the text on the page."""

    key: str
    mark: str
    differences: list[Difference]
    context: dict[str, str]
    """Those of its shown fields that differ."""
    distance: int


def reasons(session: Session, item: AnyRow) -> list[AnyRow]:
    """The commonest reasons of its reports, each with its `count`."""
    return list(session.connection().execute(_REASONS, {"item": item.id})) if item.reports else []


def near_copies(
    session: Session, item: AnyRow, user_id: int, task: Task, line: dict[str, Any]
) -> list[Member]:
    """Those that differ most come first, where they are sure to be seen."""
    if item.group_id is None or not line:
        return []
    # One of several decisions would take an accepted text's label away, and give it no other.
    unsettled = _OPEN | _ACCEPTED if task.decisions_needed == 1 else _OPEN
    wanted = {"group": item.group_id, "digest": item.copy_digest, "user": user_id}
    rows = session.execute(_MEMBERS.where(unsettled), wanted).all()
    distinct = list({row[0].copy_digest: row for row in rows}.values())[:MOST_NEAR_COPIES]
    shown, wording = task.shown_fields(line.get("show_columns")), Wording.of(line["text"])
    own, members = copies.context_of(item.fields, shown), []
    for member, text, fields in distinct:
        theirs = copies.context_of(fields, shown)
        members.append(
            Member(
                key=member.key,
                mark=batches.mark(member),
                differences=differences(line["text"], text),
                context={x: theirs.get(x, "") for x in shown if theirs.get(x) != own.get(x)},
                distance=wording.distance(Wording.of(text)),
            )
        )
    return sorted(members, key=lambda member: -member.distance)


def changed_words(members: list[Member]) -> dict[str, list[str]]:
    """All words that are "added" or "missing" in any of them, so that none can go unseen in a long
    list. Links, handles, numbers and punctuation are left to the list."""
    found: dict[str, dict[str, None]] = {"added": {}, "missing": {}}
    for member in members:
        words = {
            kind: words_in(" ".join(x.words for x in member.differences if x.kind == kind))
            for kind in found
        }
        for kind, other in permutations(found):
            found[kind] |= dict.fromkeys(word for word in words[kind] if word not in words[other])
    return {kind: list(words) for kind, words in found.items() if words}
