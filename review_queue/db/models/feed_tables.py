"""The tables of the feed that platforms read, and of each item's history."""

from datetime import datetime
from enum import StrEnum
from typing import Any

from sqlalchemy import (
    ForeignKey,
    false,
)
from sqlalchemy.orm import Mapped, mapped_column

from review_queue.db.columns import Json, now
from review_queue.db.models.base import Base


class Verdict(Base):
    """One change of an item's final labels. The id is the API's cursor."""

    __tablename__ = "verdicts"

    id: Mapped[int] = mapped_column(primary_key=True)
    item_id: Mapped[int] = mapped_column(ForeignKey("items.id"), index=True)
    state: Mapped[str]
    labels: Mapped[list[str] | None]
    """It is None where earlier labels are withdrawn."""
    decided_by: Mapped[str | None]
    version: Mapped[int | None]
    promised: Mapped[bool] = mapped_column(server_default=false())
    label: Mapped[str | None]
    confidence: Mapped[float | None]
    scores: Mapped[Any] = mapped_column(Json, nullable=True)
    created_at: Mapped[datetime] = mapped_column(default=now)


class EventKind(StrEnum):
    TOLD = "told"
    """The feed got an entry."""
    ACCEPTED = "accepted"
    """It was enqueued with the model's label as final, which the feed does not repeat."""
    DECISION = "decision"
    IMPORT = "import"
    APPEAL = "appeal"
    REPORT = "report"
    EDIT = "edit"


class Event(Base):
    """One line of an item's history. A trigger refuses every change.

    It holds nobody's words, so a purge leaves it whole. They are in the row that `source` names.
    """

    __tablename__ = "events"

    id: Mapped[int] = mapped_column(primary_key=True)
    item_id: Mapped[int] = mapped_column(ForeignKey("items.id"), index=True)
    kind: Mapped[str]
    source: Mapped[int | None]
    """The id of the decision, appeal or report, or the number of the replaced revision."""
    labels: Mapped[list[str] | None]
    """With the names that they had at the time."""
    facts: Mapped[dict[str, Any] | None]
    created_at: Mapped[datetime]
