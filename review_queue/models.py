"""The tables. A change here needs a migration; a test compares the two."""

from datetime import datetime
from typing import Any, ClassVar, Literal

from sqlalchemy import (
    CheckConstraint,
    Double,
    ForeignKey,
    Index,
    MetaData,
    UniqueConstraint,
    literal_column,
    text,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from review_queue.columns import AnyText, Id, Json, Moment, now

ROLES = ("moderator", "lead")
STATES = ("open", "disputed", "decided", "accepted", "dropped")
DECIDED_BY = {"accepted": "model", "decided": "person"}
Action = Literal["label", "skip", "escalate"]


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "pk": "%(table_name)s_pk",
            "fk": "%(table_name)s_%(column_0_name)s_fk",
            "uq": "%(table_name)s_%(column_0_name)s_uq",
            "ck": "%(table_name)s_%(constraint_name)s_ck",
            "ix": "%(table_name)s_%(column_0_name)s_ix",
        }
    )
    type_annotation_map: ClassVar = {
        int: Id,
        str: AnyText,
        float: Double,
        datetime: Moment,
        list[str]: Json,
    }


def _partial(name: str, *columns: str, where: str) -> Index:
    return Index(name, *columns, sqlite_where=text(where), postgresql_where=text(where))


def _one_of(column: str, *values: str) -> CheckConstraint:
    return CheckConstraint(f"{column} IN ({', '.join(map(repr, values))})", name=column)


class Secret(Base):
    """Keys that every web process must share."""

    __tablename__ = "secrets"

    name: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[str]


class User(Base):
    __tablename__ = "users"
    __table_args__ = (_one_of("role", *ROLES),)

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str]
    folded_name: Mapped[str] = mapped_column(unique=True)
    role: Mapped[str]
    password_hash: Mapped[str | None]
    """None until an invitation is taken up."""
    disabled: Mapped[bool] = mapped_column(default=False)
    hide_text: Mapped[bool] = mapped_column(default=False)
    created_at: Mapped[datetime] = mapped_column(default=now)

    @property
    def status(self) -> str:
        return "disabled" if self.disabled else "active" if self.password_hash else "invited"


class Token(Base):
    """A login, an API token or a one-time link. Only its digest is stored."""

    __tablename__ = "tokens"
    __table_args__ = (_one_of("kind", "login", "api", "invitation", "setup"),)

    digest: Mapped[bytes] = mapped_column(primary_key=True)
    kind: Mapped[str]
    user_id: Mapped[int | None] = mapped_column(ForeignKey("users.id"))
    expires_at: Mapped[datetime | None]


class LoginAttempt(Base):
    """A recent attempt that has not succeeded."""

    __tablename__ = "login_attempts"

    id: Mapped[int] = mapped_column(primary_key=True)
    name_digest: Mapped[bytes]
    """People type passwords into the name field."""
    address: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=now)


class Task(Base):
    __tablename__ = "tasks"
    __table_args__ = (CheckConstraint("decisions_needed >= 1", name="decisions_needed"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(unique=True)
    decisions_needed: Mapped[int] = mapped_column(default=1)
    show_guess: Mapped[bool] = mapped_column(default=False)
    multi_label: Mapped[bool | None]
    """None leaves it to each prediction."""


class Guidelines(Base):
    """One version of a task's guidelines. The newest is in force."""

    __tablename__ = "guidelines"

    id: Mapped[int] = mapped_column(primary_key=True)
    task_id: Mapped[int] = mapped_column(ForeignKey("tasks.id"), index=True)
    version: Mapped[int]
    text: Mapped[str]
    author: Mapped[str | None]
    """None where they came with the predictions."""
    created_at: Mapped[datetime] = mapped_column(default=now)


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
    """One text of one task. Kept narrow, because counting and claiming read only this table.

    The fields from `run_id` to `review_probability` follow the newest prediction until a person
    acts on the item. Then they stay, as the record of why it was chosen and what was overruled.
    """

    __tablename__ = "items"
    __table_args__ = (
        UniqueConstraint("key", "task_id"),
        _one_of("state", *STATES),
        CheckConstraint("(state = 'decided') = (verdict IS NOT NULL)", name="verdict"),
        _partial("items_next_ix", "priority", "id", where="state = 'open'"),
        _partial("items_next_in_task_ix", "task_id", "priority", "id", where="state = 'open'"),
        _partial("items_held_ix", "held_by", where="held_by IS NOT NULL"),
        _partial("items_ballots_ix", "task_id", "changed_at", where="ballots IS NOT NULL"),
        _partial("items_disputed_ix", "id", where="state = 'disputed'"),
        Index("items_figures_ix", "task_id", "state", "spot_check", "overruled", "changed_at"),
    )

    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    task_id: Mapped[int] = mapped_column(ForeignKey("tasks.id"))
    key: Mapped[str]
    """The `id` of the predictions file."""
    text_digest: Mapped[bytes | None]
    line_digest: Mapped[bytes | None]
    """Of the newest prediction."""

    run_id: Mapped[int] = mapped_column(ForeignKey("runs.id"))
    label: Mapped[str]
    confidence: Mapped[float]
    priority: Mapped[float]
    """Lowest first."""
    needs_person: Mapped[bool]
    audit: Mapped[bool]
    spot_check: Mapped[bool]
    """In the audit sample, and otherwise accepted."""
    review_probability: Mapped[float | None]

    state: Mapped[str]
    round: Mapped[int] = mapped_column(server_default="0")
    """How often a lead has reopened it."""
    votes: Mapped[int] = mapped_column(server_default="0")
    """Standing decisions that name labels."""
    ballots: Mapped[Any] = mapped_column(Json, nullable=True)
    """Their labels, once there are two to compare."""
    verdict: Mapped[list[str] | None]
    overruled: Mapped[bool | None]
    """Whether the verdict lacks the model's label. None without either."""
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


# Written out, since a planner cannot match a bound parameter to a partial index.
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


class Decision(Base):
    """What one person did. Triggers refuse every change but to the note, which purge erases."""

    __tablename__ = "decisions"
    __table_args__ = (
        _one_of("kind", "label", "skip", "escalate", "undo", "ruling", "reopen"),
        Index("decisions_user_ix", "user_id", "created_at"),
        Index("decisions_time_ix", "kind", "created_at"),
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
    nonce: Mapped[str | None] = mapped_column(unique=True)
    """Of the form that sent it, so that sending it twice stores it once."""
    created_at: Mapped[datetime] = mapped_column(default=now)


class Standing(Base):
    """A person's decision that counts now: at most one for each item."""

    __tablename__ = "standing"
    __table_args__ = (_partial("standing_skips_ix", "user_id", where="skipped"),)

    item_id: Mapped[int] = mapped_column(ForeignKey("items.id"), primary_key=True)
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"), primary_key=True)
    decision_id: Mapped[int] = mapped_column(ForeignKey("decisions.id"))
    skipped: Mapped[bool]


class Sighting(Base):
    """This person has been shown the model's guess for this item."""

    __tablename__ = "sightings"

    item_id: Mapped[int] = mapped_column(ForeignKey("items.id"), primary_key=True)
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"), primary_key=True)


class Verdict(Base):
    """One change of an item's final labels. The id is the API's cursor."""

    __tablename__ = "verdicts"

    id: Mapped[int] = mapped_column(primary_key=True)
    item_id: Mapped[int] = mapped_column(ForeignKey("items.id"))
    state: Mapped[str]
    labels: Mapped[list[str] | None]
    """None where earlier labels are withdrawn."""
    decided_by: Mapped[str | None]
    created_at: Mapped[datetime] = mapped_column(default=now)
