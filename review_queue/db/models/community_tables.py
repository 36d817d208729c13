"""The tables of readers' reports, watched authors and near-copies."""

from datetime import datetime

from sqlalchemy import ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column

from review_queue.db.columns import now
from review_queue.db.models.base import Base, partial_index


class Report(Base):
    """A reader's complaint about a text."""

    __tablename__ = "reports"
    __table_args__ = (
        partial_index("reports_arrival_ix", "arrival_id", where="arrival_id IS NOT NULL"),
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    item_id: Mapped[int | None] = mapped_column(ForeignKey("items.id"), index=True)
    arrival_id: Mapped[int | None] = mapped_column(ForeignKey("arrivals.id", ondelete="CASCADE"))
    """It stands in for `item_id` until the text is scored."""
    reporter_digest: Mapped[bytes | None]
    reason: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=now)


class WatchedAuthor(Base):
    """All that this author writes for this task goes to a person."""

    __tablename__ = "watched_authors"

    author: Mapped[str] = mapped_column(primary_key=True)
    task_id: Mapped[int] = mapped_column(ForeignKey("tasks.id"), primary_key=True)
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    created_at: Mapped[datetime] = mapped_column(default=now)


class NearCopy(Base):
    """An item that reads almost like another."""

    __tablename__ = "near_copies"
    __table_args__ = (Index("near_copies_group_ix", "group_id", "item_id"),)

    item_id: Mapped[int] = mapped_column(
        ForeignKey("items.id"), primary_key=True, autoincrement=False
    )
    group_id: Mapped[int]


class Bucket(Base):
    """The latest item with a band of MinHash values that falls here. Their number is fixed."""

    __tablename__ = "buckets"

    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    tag: Mapped[int]
    """Further bits of the band's hash, which tell most other bands in this bucket from it."""
    item_id: Mapped[int]
