"""The rows of a table of labels, and the items that they are about."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from sqlalchemy import select
from sqlalchemy.orm import Session

from review_queue import limits
from review_queue.db.columns import AnyRow, digest
from review_queue.db.models import Item, Revision
from review_queue.errors import BadRow, quoted

GivenRow = tuple[str | None, str | None, Sequence[str]]
"""An id, a text and labels. One of the first two may be None."""
_SCANNED_AT_ONCE = 5_000


@dataclass(slots=True, kw_only=True)
class LabelRow:
    number: int
    key: str | None
    text_digest: bytes | None
    labels: tuple[str, ...]
    matched: bool = False


class LabelRows:
    """Checked rows, one for each id, and one for each text that has no id."""

    def __init__(self, given: Iterable[GivenRow]) -> None:
        self.count = 0
        self.edited = 0
        """How many rows are about a text that an edit has replaced."""
        self._rows: dict[str | bytes, LabelRow] = {}
        shared = cache(tuple)  # most rows have the same few labels, and need no copy each
        for self.count, (key, text, labels) in enumerate(given, 1):
            row = LabelRow(
                number=self.count,
                key=key or None,
                text_digest=digest(text) if text else None,
                labels=shared(tuple(sorted(set(labels)))),
            )
            self._add(row)

    def __len__(self) -> int:
        return len(self._rows)

    def unmatched(self) -> list[LabelRow]:
        return [row for row in self._rows.values() if not row.matched]

    def match(self, session: Session, task_id: int, after: int = 0) -> list[tuple[int, LabelRow]]:
        """Pair item ids above `after` with rows: by id, and what is left by text."""
        pairs = []
        for item in _items(session, task_id, after):
            if (row := self._rows.get(item.key)) and not row.matched:
                row.matched = True
                if item.text_digest is None or row.text_digest in (None, item.text_digest):
                    pairs.append((item.id, row))
                elif row.text_digest in _earlier_texts(session, item.id):
                    self.edited += 1
                else:
                    raise BadRow(
                        row.number,
                        f"the queue has other text under the id {quoted(item.key)}. Check that "
                        "the id column is the one that was scored, or import without the texts.",
                    )
        by_text = defaultdict(list)
        for row in self.unmatched():
            if row.text_digest:
                by_text[row.text_digest].append(row)
        taken = {item_id for item_id, _ in pairs}
        for item in _items(session, task_id, after) if by_text else ():
            if item.id not in taken and (rows := by_text.get(item.text_digest)):
                for row in rows:
                    _require_same_labels(rows[0], row, "text")
                    row.matched = True
                pairs.append((item.id, rows[0]))
        return sorted(pairs, key=lambda pair: pair[0])

    def _add(self, row: LabelRow) -> None:
        name = row.key or row.text_digest
        if name is None:
            raise BadRow(row.number, "it has neither an id nor a text.")
        if len(row.key or "") > limits.ID_CHARACTERS:
            raise BadRow(row.number, f"its id is longer than {limits.ID_CHARACTERS} characters.")
        if not row.labels or not all(label.strip() for label in row.labels):
            raise BadRow(row.number, "it has no label, or an empty one.")
        earlier = self._rows.setdefault(name, row)
        if earlier.text_digest != row.text_digest:
            cause = f"the id {quoted(row.key)} is also on row {earlier.number}, with other text."
            raise BadRow(row.number, cause)
        _require_same_labels(earlier, row, "id" if row.key else "text")


def _require_same_labels(earlier: LabelRow, row: LabelRow, what: str) -> None:
    if earlier.labels != row.labels:
        raise BadRow(
            row.number,
            f"it gives {quoted(list(row.labels))} to the same {what} to which row "
            f"{earlier.number} gives {quoted(list(earlier.labels))}. Keep one of the two.",
        )


def _earlier_texts(session: Session, item_id: int) -> Sequence[bytes]:
    return session.scalars(select(Revision.text_digest).where(Revision.item_id == item_id)).all()


def _items(session: Session, task_id: int, after: int) -> Iterator[AnyRow]:
    """One pass over the task costs less than an index on texts would cost every enqueue."""
    items = select(Item.id, Item.key, Item.text_digest).where(Item.task_id + 0 == task_id)
    page = items.order_by(Item.id).limit(_SCANNED_AT_ONCE)
    while batch := session.connection().execute(page.where(Item.id > after)).all():
        yield from batch
        after = batch[-1].id
