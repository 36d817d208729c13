"""The tables of what people decided, and what they had seen by then."""

from datetime import datetime
from typing import Literal

from sqlalchemy import (
    ForeignKey,
    Index,
)
from sqlalchemy.orm import Mapped, mapped_column

from review_queue.db.columns import now
from review_queue.db.models.base import Base, one_of, partial_index

Action = Literal["label", "skip", "escalate"]


class Decision(Base):
    """What one person did. Triggers refuse every change but to the note, which purge erases."""

    __tablename__ = "decisions"
    __table_args__ = (
        one_of("kind", "label", "skip", "escalate", "undo", "ruling", "reopen"),
        Index("decisions_user_ix", "user_id", "created_at"),
        Index("decisions_time_ix", "kind", "created_at"),
        partial_index("decisions_parts_ix", "part_of", where="part_of IS NOT NULL"),
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    item_id: Mapped[int] = mapped_column(ForeignKey("items.id"), index=True)
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    round: Mapped[int]
    kind: Mapped[str]
    labels: Mapped[list[str] | None]
    note: Mapped[str] = mapped_column(default="")
    seconds: Mapped[float | None]
    guidelines_id: Mapped[int | None] = mapped_column(ForeignKey("guidelines.id"))
    guess_visible: Mapped[bool] = mapped_column(default=False)
    undoes: Mapped[int | None] = mapped_column(ForeignKey("decisions.id"))
    part_of: Mapped[int | None]
    """The decision on another item with which this one was given, in one action."""
    nonce: Mapped[str | None] = mapped_column(unique=True)
    """Identifies the form that sent it, so that a form sent twice is stored once."""
    created_at: Mapped[datetime] = mapped_column(default=now)


class CurrentDecision(Base):
    """The decision that counts now. Each person has at most one for each item."""

    __tablename__ = "standing"
    __table_args__ = (partial_index("standing_skips_ix", "user_id", where="skipped"),)

    item_id: Mapped[int] = mapped_column(ForeignKey("items.id"), primary_key=True)
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"), primary_key=True)
    decision_id: Mapped[int] = mapped_column(ForeignKey("decisions.id"))
    skipped: Mapped[bool]


class SeenGuess(Base):
    """This person has been shown the model's guess for this item."""

    __tablename__ = "sightings"

    item_id: Mapped[int] = mapped_column(ForeignKey("items.id"), primary_key=True)
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"), primary_key=True)


class Draft(Base):
    """The labels that a person has ticked and the note that they have typed, but not saved."""

    __tablename__ = "drafts"

    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"), primary_key=True)
    item_id: Mapped[int] = mapped_column(ForeignKey("items.id"), primary_key=True, index=True)
    round: Mapped[int]
    """A draft is shown only in its own round, since a later one may have another text."""
    labels: Mapped[list[str]]
    note: Mapped[str]
    edited_at: Mapped[datetime]


class BarredUser(Base):
    """This person is not given this item in this round, such as an appeal of their decision."""

    __tablename__ = "barred_users"

    item_id: Mapped[int] = mapped_column(ForeignKey("items.id"), primary_key=True)
    round: Mapped[int] = mapped_column(primary_key=True)
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"), primary_key=True)
