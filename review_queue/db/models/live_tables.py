"""The tables of live moderation: texts that wait for a model, workers, webhooks and appeals."""

from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey, Index, UniqueConstraint, false
from sqlalchemy.orm import Mapped, mapped_column

from review_queue.db.columns import Json, now
from review_queue.db.models.base import Base, partial_index


class Setup(Base):
    """How a worker scores a task's texts. A task without one takes no posted texts."""

    __tablename__ = "setups"

    task_id: Mapped[int] = mapped_column(
        ForeignKey("tasks.id"), primary_key=True, autoincrement=False
    )
    content: Mapped[Any] = mapped_column(Json, deferred=True)
    """The label set, the model and its arguments, which the queue does not read. It has no key."""
    version: Mapped[int]
    """It rises with each change of `content`, so that workers notice."""
    max_backlog: Mapped[int]


class Arrival(Base):
    """A posted text that no model has scored yet. An edit replaces it in its row."""

    __tablename__ = "arrivals"
    __table_args__ = (
        UniqueConstraint("key", "task_id"),
        Index("arrivals_next_ix", "task_id", "urgency", "id"),
        partial_index("arrivals_held_ix", "held_by", where="held_by IS NOT NULL"),
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    task_id: Mapped[int] = mapped_column(ForeignKey("tasks.id"))
    key: Mapped[str]
    urgency: Mapped[float]
    """Minus the text's priority, so that the lowest is scored first."""
    received_at: Mapped[datetime]
    attempts: Mapped[int]
    """How often a worker has taken it, and has neither scored it nor handed it back untried."""
    held_by: Mapped[str | None]
    held_until: Mapped[datetime | None]
    failure: Mapped[str | None]
    """Why the latest attempt failed, if the worker lived to say so."""
    author: Mapped[str | None]
    version: Mapped[int | None]
    reported: Mapped[bool] = mapped_column(server_default=false())
    # The large columns come last, where SQLite need not read past them.
    fields: Mapped[Any] = mapped_column(Json, nullable=True)
    text: Mapped[str]


class SealedText(Base):
    """A text that must not be stored, on its way to one worker and back. `live.sealed` says how."""

    __tablename__ = "sealed_texts"

    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    task_id: Mapped[int]
    worker_id: Mapped[str]
    sender_key: Mapped[bytes]
    expires_at: Mapped[datetime]
    question: Mapped[bytes | None]
    """It is None once the answer is in."""
    answer: Mapped[bytes | None]


class Receipt(Base):
    """When an item's text was posted, from which the time to its verdict is measured."""

    __tablename__ = "receipts"
    __table_args__ = (Index("receipts_task_ix", "task_id", "received_at"),)

    item_id: Mapped[int] = mapped_column(
        ForeignKey("items.id"), primary_key=True, autoincrement=False
    )
    task_id: Mapped[int] = mapped_column(ForeignKey("tasks.id"))
    round: Mapped[int]
    """The item's round once this text was scored."""
    received_at: Mapped[datetime] = mapped_column(index=True)


class Worker(Base):
    """A `secondlook work` process. Whatever it holds is free for others once it is not alive."""

    __tablename__ = "workers"

    id: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]
    """Its machine and process id."""
    tasks: Mapped[list[str] | None]
    """It is None for a worker that takes every task."""
    problems: Mapped[Any] = mapped_column(Json)
    """Pairs of a task's name and a sentence on what goes wrong there."""
    seen_at: Mapped[datetime]
    alive_until: Mapped[datetime]
    public_key: Mapped[bytes | None]
    """For sealed texts. Its other half is only in the worker's memory."""


class Duty(Base):
    """A job that one worker does at a time, such as sending to one webhook."""

    __tablename__ = "duties"

    name: Mapped[str] = mapped_column(primary_key=True)
    worker_id: Mapped[str]


class Webhook(Base):
    """An address that is sent each entry of the feed."""

    __tablename__ = "webhooks"

    id: Mapped[int] = mapped_column(primary_key=True)
    url: Mapped[str]
    secret: Mapped[str]
    task_id: Mapped[int | None] = mapped_column(ForeignKey("tasks.id"))
    """It is None for a webhook that hears of every task."""
    cursor: Mapped[int]
    """The feed's entries up to here are delivered, or are rows of `deliveries`."""
    failures: Mapped[int] = mapped_column(default=0)
    """How many times in a row the receiver has seemed to be down."""
    paused_until: Mapped[datetime | None]
    stopped_at: Mapped[datetime | None]
    """When the receiver answered that it wants no more messages."""
    proxy: Mapped[str | None]
    created_at: Mapped[datetime] = mapped_column(default=now)


class Delivery(Base):
    """An entry of the feed that a receiver has yet to acknowledge."""

    __tablename__ = "deliveries"
    __table_args__ = (Index("deliveries_item_ix", "webhook_id", "item_id", "verdict_id"),)

    webhook_id: Mapped[int] = mapped_column(ForeignKey("webhooks.id"), primary_key=True)
    verdict_id: Mapped[int] = mapped_column(ForeignKey("verdicts.id"), primary_key=True)
    item_id: Mapped[int]
    attempts: Mapped[int]
    due_at: Mapped[datetime]
    error: Mapped[str | None]


class Appeal(Base):
    """An author's request that someone else look at a verdict."""

    __tablename__ = "appeals"
    __table_args__ = (UniqueConstraint("item_id", "round"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    item_id: Mapped[int] = mapped_column(ForeignKey("items.id"))
    round: Mapped[int]
    """The round that it opened. An edit moves an open appeal on to the new text."""
    revision: Mapped[int]
    labels: Mapped[list[str]]
    """The final labels that it is against."""
    decided_by: Mapped[str]
    """Who gave them: "model" or "person"."""
    reason: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=now)
