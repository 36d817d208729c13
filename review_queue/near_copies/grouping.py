"""Putting each new text in the group of its near-copies.

The index is a hash table of fixed size, in which each bucket remembers its latest text. So it costs
the same in a queue of any age, and slowly forgets: a text that nothing resembles is still found
after 100,000 others in most cases, and a flood keeps itself fresh.
"""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import bindparam, func, select, update
from sqlalchemy.orm import Session

from review_queue.db import bulk
from review_queue.db.engine import is_postgresql
from review_queue.db.models import Bucket, Item, ItemText, NearCopy
from review_queue.near_copies.likeness import Wording

_TAG_BITS = 12
"""Of a band's 32 bits. The other 20 choose its bucket."""

_BUCKETS = select(Bucket.id, Bucket.tag, Bucket.item_id).where(Bucket.id.in_(bindparam("ids")))
_CANDIDATES = (
    select(Item.id, Item.task_id, ItemText.text, NearCopy.group_id)
    .join(ItemText, ItemText.item_id == Item.id)
    .outerjoin(NearCopy, NearCopy.item_id == Item.id)
    .where(Item.id.in_(bindparam("ids")))
)
_FILL = (
    "INSERT INTO buckets (id, tag, item_id) {} "
    "ON CONFLICT (id) DO UPDATE SET tag = excluded.tag, item_id = excluded.item_id"
)
_MERGE = update(NearCopy).where(NearCopy.group_id == bindparam("old"))


class Text(NamedTuple):
    item_id: int
    task_id: int
    text: str


def group(session: Session, texts: Sequence[Text]) -> None:
    """Group stored texts with each other and with earlier ones. The caller writes in bulk."""
    for batch in bulk.batches(texts, lambda each: len(each.text)):
        _group(session, batch)


def _group(session: Session, texts: list[Text]) -> None:
    known = {x.item_id: (x.task_id, Wording.of(x.text)) for x in texts}
    bands = {item_id: wording.band_hashes(task) for item_id, (task, wording) in known.items()}
    if not (wanted := {band for some in bands.values() for band in some}):
        return
    connection = session.connection()
    buckets = connection.execute(_BUCKETS, {"ids": sorted({x >> _TAG_BITS for x in wanted})})
    latest = {bucket << _TAG_BITS | tag: item_id for bucket, tag, item_id in buckets}
    groups = _Groups()
    if earlier := list({latest[band] for band in wanted & latest.keys()}):
        for row in connection.execute(_CANDIDATES, {"ids": earlier}):
            known[row.id] = row.task_id, Wording.of(row.text)
            groups.know(row.id, row.group_id)
    for item_id, some in bands.items():
        task_id, wording = known[item_id]
        # A purge or an edit may have taken a candidate's text away since.
        for other in {latest.get(band, item_id) for band in some} - {item_id}:
            if other in known and known[other][0] == task_id and wording.resembles(known[other][1]):
                groups.join(item_id, other)
        latest |= dict.fromkeys(some, item_id)
    groups.write(session)
    _fill_buckets(session, {band: latest[band] for band in wanted})


def _fill_buckets(session: Session, items: dict[int, int]) -> None:
    by_bucket = {band >> _TAG_BITS: (band % 2**_TAG_BITS, item) for band, item in items.items()}
    rows = sorted((bucket, *content) for bucket, content in by_bucket.items())
    if is_postgresql(session):
        arrays = "SELECT * FROM unnest(%s::bigint[], %s::bigint[], %s::bigint[])"
        columns = tuple(map(list, zip(*rows, strict=True)))
        session.connection().exec_driver_sql(_FILL.format(arrays), columns)
    else:
        session.connection().exec_driver_sql(_FILL.format("VALUES (?, ?, ?)"), rows)


class _Groups:
    """A union-find forest over items and stored groups."""

    def __init__(self) -> None:
        self._stored: dict[int, int] = {}
        self._parents: dict[int, int] = {}
        self._newcomers: set[int] = set()

    def know(self, item_id: int, group_id: int | None) -> None:
        if group_id is not None:
            self._stored[item_id] = group_id

    def join(self, first: int, second: int) -> None:
        self._newcomers |= {first, second} - self._stored.keys()
        # Stored groups are negative here, and the oldest leads, so that few rows are moved.
        roots = sorted({self._root(first), self._root(second)}, key=lambda x: (x > 0, abs(x)))
        if len(roots) == 2:
            self._parents[roots[1]] = roots[0]

    def write(self, session: Session) -> None:
        if not self._newcomers:
            return
        merged = [{"old": -x, "group_id": -self._top(x)} for x in self._parents if x < 0]
        if merged:
            session.connection().execute(_MERGE, merged)
        # An item that has been edited may have left a group behind, so its id is no name for one.
        roots = {item_id: self._root(item_id) for item_id in sorted(self._newcomers)}
        last = session.scalar(select(func.max(NearCopy.group_id))) or 0
        names = {root: last + n for n, root in enumerate(dict.fromkeys(roots.values()), 1)}
        rows = [
            {"item_id": item_id, "group_id": -root if root < 0 else names[root]}
            for item_id, root in roots.items()
        ]
        bulk.add(session, NearCopy.__tablename__, rows)

    def _root(self, item_id: int) -> int:
        return self._top(-self._stored[item_id] if item_id in self._stored else item_id)

    def _top(self, node: int) -> int:
        while node in self._parents:
            node = self._parents[node]
        return node
