"""The tables of tasks and their guidelines."""

from datetime import datetime

from sqlalchemy import (
    CheckConstraint,
    ForeignKey,
)
from sqlalchemy.orm import Mapped, mapped_column

from review_queue.db.columns import now
from review_queue.db.models.base import Base


class Task(Base):
    __tablename__ = "tasks"
    __table_args__ = (CheckConstraint("decisions_needed >= 1", name="decisions_needed"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(unique=True)
    decisions_needed: Mapped[int] = mapped_column(default=1)
    show_guess: Mapped[bool] = mapped_column(default=False)
    multi_label: Mapped[bool | None]
    """Whether a decision may give several labels. None leaves that to each prediction."""


class Guidelines(Base):
    """One version of a task's guidelines. The newest is in force."""

    __tablename__ = "guidelines"

    id: Mapped[int] = mapped_column(primary_key=True)
    task_id: Mapped[int] = mapped_column(ForeignKey("tasks.id"), index=True)
    version: Mapped[int]
    text: Mapped[str]
    author: Mapped[str | None]
    """It is None for guidelines that came with the predictions."""
    created_at: Mapped[datetime] = mapped_column(default=now)
