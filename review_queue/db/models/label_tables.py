"""The tables of imported labels, and of changes to a task's labels."""

from datetime import datetime

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from review_queue.db.columns import now
from review_queue.db.models.base import Base, one_of, partial_index

_WAITS = "item_id IS NULL"


class ImportedLabel(Base):
    """Labels that people gave elsewhere: an item's verdict, or waiting for their text."""

    __tablename__ = "imported_labels"
    __table_args__ = (
        partial_index("imported_labels_key_ix", "task_id", "key", where=_WAITS),
        partial_index("imported_labels_text_ix", "task_id", "text_digest", where=_WAITS),
        partial_index("imported_labels_item_ix", "item_id", where="item_id IS NOT NULL"),
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    task_id: Mapped[int] = mapped_column(ForeignKey("tasks.id"))
    item_id: Mapped[int | None] = mapped_column(ForeignKey("items.id"))
    """It is None while the labels wait."""
    revision: Mapped[int | None]
    """Which of the item's texts they are about."""
    key: Mapped[str | None]
    text_digest: Mapped[bytes | None]
    """Waiting labels know their text by its id, its digest or both. The text is not kept."""
    labels: Mapped[list[str]]
    """With the names that they had when they were imported."""
    replaced: Mapped[list[str] | None]
    """The verdict that they overwrote."""
    origin: Mapped[str]
    uniform: Mapped[bool]
    """Whether the user said that they are a uniform sample of the task's texts."""
    created_at: Mapped[datetime] = mapped_column(default=now)
    used_at: Mapped[datetime | None]
    """The enqueue in which waiting labels met their text. They then wait only for their id."""


class LabelChange(Base):
    """One entry in the history of a task's labels."""

    __tablename__ = "label_changes"
    __table_args__ = (one_of("kind", "rename", "merge", "add"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    task_id: Mapped[int] = mapped_column(ForeignKey("tasks.id"))
    kind: Mapped[str]
    old: Mapped[str | None]
    new: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=now)
