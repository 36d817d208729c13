"""The tables of long jobs. `review_queue.db.jobs` says how they are used."""

from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from review_queue.db.columns import now
from review_queue.db.models.base import Base


class Job(Base):
    __tablename__ = "jobs"

    id: Mapped[str] = mapped_column(primary_key=True)
    """It is random, so that a job that was discarded cannot mistake a later one for itself."""
    kind: Mapped[str]
    committed: Mapped[bool] = mapped_column(default=False)
    """Until then the job has changed nothing. From then on it will be carried out whole."""
    plan: Mapped[dict[str, Any]] = mapped_column(default=dict)
    """What all its steps share."""
    counts: Mapped[dict[str, Any]] = mapped_column(default=dict)
    """What its steps have done so far."""
    touched_at: Mapped[datetime] = mapped_column(default=now)


class JobStep(Base):
    """As much of a job as one short transaction can do. That transaction deletes it."""

    __tablename__ = "job_steps"

    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id"), primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    names: Mapped[bytes]
    """Digests of the tasks and ids for which it will store a line."""
    work: Mapped[bytes]
    """Marshalled lists, then padding that holds room in the file for what the step will write."""
