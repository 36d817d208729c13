"""The tables of items, their texts and predictions, and the runs that brought them."""

from datetime import datetime
from typing import Any

from sqlalchemy import (
    CheckConstraint,
    ForeignKey,
    Index,
    UniqueConstraint,
    literal_column,
)
from sqlalchemy.orm import Mapped, mapped_column

from review_queue.db.columns import Json, now
from review_queue.db.models.base import Base, one_of, partial_index

STATES = ("open", "disputed", "decided", "accepted", "dropped")
DECIDED_BY = {"accepted": "model", "decided": "person"}


class Run(Base):
    """The totals of one enqueue, for one task and model."""

    __tablename__ = "runs"

    id: Mapped[int] = mapped_column(primary_key=True)
    task_id: Mapped[int] = mapped_column(ForeignKey("tasks.id"), index=True)
    model: Mapped[str | None]
    total: Mapped[int]
    accepted: Mapped[int]
    audited: Mapped[int]
    created_at: Mapped[datetime] = mapped_column(default=now)


class Item(Base):
    """One text of one task. The rows are kept small, as counting and claiming read only them.

    The fields from `run_id` to `review_probability` follow the newest prediction until a person
    acts on the item. Then they stay, as the record of why it was chosen and what was overruled.
    """

    __tablename__ = "items"
    __table_args__ = (
        UniqueConstraint("key", "task_id"),
        one_of("state", *STATES),
        CheckConstraint("(state = 'decided') = (verdict IS NOT NULL)", name="verdict"),
        partial_index("items_next_ix", "priority", "id", where="state = 'open'"),
        partial_index("items_next_in_task_ix", "task_id", "priority", "id", where="state = 'open'"),
        partial_index("items_held_ix", "held_by", where="held_by IS NOT NULL"),
        partial_index("items_ballots_ix", "task_id", "changed_at", where="ballots IS NOT NULL"),
        partial_index("items_disputed_ix", "id", where="state = 'disputed'"),
        Index("items_figures_ix", "task_id", "state", "spot_check", "overruled", "changed_at"),
    )

    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    task_id: Mapped[int] = mapped_column(ForeignKey("tasks.id"))
    key: Mapped[str]
    """The `id` of the predictions file."""
    text_digest: Mapped[bytes | None]
    line_digest: Mapped[bytes | None]
    """The digest of the newest prediction, which shows whether a line brings anything new."""

    run_id: Mapped[int] = mapped_column(ForeignKey("runs.id"))
    label: Mapped[str]
    confidence: Mapped[float]
    priority: Mapped[float]
    """The item with the lowest value is served first."""
    needs_person: Mapped[bool]
    audit: Mapped[bool]
    spot_check: Mapped[bool]
    """Whether the item would have been accepted, had the audit sample not drawn it."""
    review_probability: Mapped[float | None]

    state: Mapped[str]
    round: Mapped[int] = mapped_column(server_default="0")
    """How often a lead has reopened it."""
    votes: Mapped[int] = mapped_column(server_default="0")
    """How many of the current decisions name labels."""
    ballots: Mapped[Any] = mapped_column(Json, nullable=True)
    """The labels of those decisions, once there are two to compare."""
    verdict: Mapped[list[str] | None]
    overruled: Mapped[bool | None]
    """Whether the verdict lacks the model's label. It is None if either is missing."""
    held_by: Mapped[int | None] = mapped_column(ForeignKey("users.id"))
    held_until: Mapped[datetime | None]
    created_at: Mapped[datetime]
    changed_at: Mapped[datetime]
    """When the state or the final labels last changed."""
    purged_at: Mapped[datetime | None]

    @property
    def final(self) -> list[str] | None:
        """The labels to act on, if there are any yet."""
        return [self.label] if self.state == "accepted" else self.verdict

    @property
    def decided_by(self) -> str | None:
        return DECIDED_BY.get(self.state)


# The states are written into the SQL, since a planner cannot match a bound parameter
# to a partial index.
IS_OPEN = Item.state == literal_column("'open'")
IS_DISPUTED = Item.state == literal_column("'disputed'")


class ItemText(Base):
    """The text alone, for lists and search."""

    __tablename__ = "texts"

    item_id: Mapped[int] = mapped_column(
        ForeignKey("items.id"), primary_key=True, autoincrement=False
    )
    text: Mapped[str]


class Prediction(Base):
    """A line as it arrived, evidence and all."""

    __tablename__ = "predictions"

    item_id: Mapped[int] = mapped_column(ForeignKey("items.id"), primary_key=True)
    run_id: Mapped[int] = mapped_column(ForeignKey("runs.id"), primary_key=True)
    line: Mapped[bytes]
