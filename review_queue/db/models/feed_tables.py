"""The table of the feed that platforms read."""

from datetime import datetime

from sqlalchemy import (
    ForeignKey,
)
from sqlalchemy.orm import Mapped, mapped_column

from review_queue.db.columns import now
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
    created_at: Mapped[datetime] = mapped_column(default=now)
