"""The tables of calibrators, and of what `learn` keeps about a task."""

from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey, UniqueConstraint, false
from sqlalchemy.orm import Mapped, mapped_column

from review_queue.db.columns import Json, now
from review_queue.db.models.base import Base, one_of


class StoredCalibrator(Base):
    """A calibrator that has routed a task. The queue does not look into its content."""

    __tablename__ = "calibrators"
    __table_args__ = (
        UniqueConstraint("task_id", "digest"),
        one_of("state", "unproven", "proven", "withdrawn", "ended"),
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    task_id: Mapped[int] = mapped_column(ForeignKey("tasks.id"))
    digest: Mapped[str]
    """Its name, as items record it."""
    created_at: Mapped[datetime] = mapped_column(default=now)
    labels: Mapped[int]
    """How many verdicts taught and tested it."""
    accepted_share: Mapped[float]
    limits: Mapped[Any] = mapped_column(Json, nullable=True)
    """Those that it was proven for."""
    state: Mapped[str]
    """A guarantee is "withdrawn" where later verdicts speak against it. A calibrator has "ended"
    where the model, prompt or labels that it was made for are no longer the task's."""
    content: Mapped[Any] = mapped_column(Json, deferred=True)


class Learning(Base):
    """One task's limits, its calibrator in force, and how far `learn` has come."""

    __tablename__ = "learning"

    task_id: Mapped[int] = mapped_column(
        ForeignKey("tasks.id"), primary_key=True, autoincrement=False
    )
    limits: Mapped[Any] = mapped_column(Json, nullable=True)
    """`max_error`, `max_miss` by label, and `confidence`."""
    calibrator: Mapped[str | None]
    """The digest of the one in force."""
    pinned: Mapped[bool] = mapped_column(server_default=false())
    """Whether a lead went back to it, so that `learn` does not replace it."""
    audit_rate: Mapped[float | None]
    """Where a lead has chosen one."""
    state: Mapped[Any] = mapped_column(Json, nullable=True, deferred=True)
    """What `learn` remembers. The queue does not look into it."""
    progress: Mapped[Any] = mapped_column(Json, nullable=True)
    """For the lead's page."""
    version: Mapped[int] = mapped_column(server_default="0")
    """Grows with each change, so that no run of `learn` overwrites one that it has not seen."""
    seen: Mapped[Any] = mapped_column(Json, nullable=True)
    """The task's counts when `learn` last read it, and the items that it then asked for."""
    requested_at: Mapped[datetime | None]
    """Set while the items have yet to follow a change, or a lead's request."""
    learned_at: Mapped[datetime | None]
