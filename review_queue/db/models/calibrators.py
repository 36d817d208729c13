"""The tables of calibrators, and of what `learn` keeps about a task."""

from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey, UniqueConstraint, false
from sqlalchemy.orm import Mapped, mapped_column

from review_queue.db.columns import Json, now
from review_queue.db.models.base import Base, one_of, partial_index

UNDECIDED_AUDIT = "rate > 0 AND verdicts IS NULL"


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
    """How many verdicts taught it."""
    accepted_share: Mapped[float]
    limits: Mapped[Any] = mapped_column(Json, nullable=True)
    """For one that passed a test on a fixed sample, the limits of that test."""
    state: Mapped[str]
    """It has "ended" where the labels that it was made for are no longer the task's."""
    content: Mapped[Any] = mapped_column(Json, deferred=True)


class Learning(Base):
    """One task's limits, its calibrator in force, and how far `learn` has come."""

    __tablename__ = "learning"

    task_id: Mapped[int] = mapped_column(
        ForeignKey("tasks.id"), primary_key=True, autoincrement=False
    )
    limits: Mapped[Any] = mapped_column(Json, nullable=True)
    """A `TaskLimits`."""
    limits_set: Mapped[bool] = mapped_column(server_default=false())
    """Whether a lead has ever set them."""
    label_set_limits: Mapped[Any] = mapped_column(Json, nullable=True)
    """As the newest line last had them. They count again only when they change."""
    calibrator: Mapped[str | None]
    """The digest of the one in force."""
    pinned: Mapped[bool] = mapped_column(server_default=false())
    """Whether a lead went back to it, so that `learn` does not replace it."""
    audit_rate: Mapped[float | None]
    """Where a lead has chosen the least."""
    review_rate: Mapped[float | None]
    """Likewise. It counts only where no guarantee is required."""
    look_again: Mapped[Any] = mapped_column(Json, nullable=True)
    """The accepted labels that a lead has asked to take back, until that is done."""
    restart_at: Mapped[datetime | None]
    """A proof that began before this has ended."""
    rules_changed_at: Mapped[datetime | None]
    """Verdicts from before this follow other guidelines."""
    failure: Mapped[str | None]
    """Why the latest run stopped, if it did."""
    rescore: Mapped[Any] = mapped_column(Json, nullable=True, deferred=True)
    """The ids of items that an earlier model or prompt scored, for a worker to score again."""
    state: Mapped[Any] = mapped_column(Json, nullable=True, deferred=True)
    """What `learn` remembers. The queue does not look into it."""
    progress: Mapped[Any] = mapped_column(Json, nullable=True)
    """A `Progress`."""
    version: Mapped[int] = mapped_column(server_default="0")
    """Grows with each change, so that no run of `learn` overwrites one that it has not seen."""
    seen: Mapped[Any] = mapped_column(Json, nullable=True)
    """The task's lines when `learn` last read it, and how much news makes the next run due."""
    requested_at: Mapped[datetime | None]
    """From when a run is due. One that is under way keeps it ahead, in case it is killed."""
    learned_at: Mapped[datetime | None]


class StoredGate(Base):
    """How `learn` wants a task's new texts treated. The counters change under the bulk lock."""

    __tablename__ = "gates"

    task_id: Mapped[int] = mapped_column(
        ForeignKey("tasks.id"), primary_key=True, autoincrement=False
    )
    calibrator: Mapped[str | None]
    """Only texts that it has routed are proposed. It is None while none are."""
    rule: Mapped[Any] = mapped_column(Json, nullable=True)
    """The cutoffs by which it routes. The queue does not look into them."""
    rate: Mapped[float] = mapped_column(server_default="1")
    """The share of proposals that is audited."""
    promised: Mapped[bool] = mapped_column(server_default=false())
    """Whether every limit is proven."""
    proposed: Mapped[int] = mapped_column(server_default="0")
    """The number of the latest proposal."""
    accepted: Mapped[int] = mapped_column(server_default="0")
    accept_until: Mapped[int] = mapped_column(server_default="0")
    """How many texts have been accepted as they came, and how many may be."""


class Proposal(Base):
    """A text that the rule proposed to accept. It holds no text, and outlasts an edit or a purge.

    Once a proof covers it, the row goes, unless it is an audit or has a verdict.
    """

    __tablename__ = "proposals"
    __table_args__ = (
        partial_index("proposals_undecided_ix", "task_id", "number", where=UNDECIDED_AUDIT),
    )

    task_id: Mapped[int] = mapped_column(ForeignKey("tasks.id"), primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    item_id: Mapped[int]
    revision: Mapped[int]
    labels: Mapped[list[str]]
    rate: Mapped[float]
    """The probability with which it became an audit. It is 0 where it did not."""
    accepted_after: Mapped[int | None]
    """Where it was accepted at once, the id of the newest item then."""
    verdicts: Mapped[Any] = mapped_column(Json, nullable=True)
    """Each different one that `learn` has read."""
    created_at: Mapped[datetime]
