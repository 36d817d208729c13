"""The tables of users, their tokens and their attempts to log in."""

from datetime import datetime

from sqlalchemy import (
    ForeignKey,
)
from sqlalchemy.orm import Mapped, mapped_column

from review_queue.db.columns import now
from review_queue.db.models.base import Base, one_of

ROLES = ("moderator", "lead")


class Secret(Base):
    """Keys that every web process must share."""

    __tablename__ = "secrets"

    name: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[str]


class User(Base):
    __tablename__ = "users"
    __table_args__ = (one_of("role", *ROLES),)

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str]
    folded_name: Mapped[str] = mapped_column(unique=True)
    role: Mapped[str]
    password_hash: Mapped[str | None]
    """It is None until the user has taken up an invitation."""
    disabled: Mapped[bool] = mapped_column(default=False)
    hide_text: Mapped[bool] = mapped_column(default=False)
    created_at: Mapped[datetime] = mapped_column(default=now)

    @property
    def status(self) -> str:
        return "disabled" if self.disabled else "active" if self.password_hash else "invited"


class Token(Base):
    """A login or a one-time link. Only its digest is stored."""

    __tablename__ = "tokens"
    __table_args__ = (one_of("kind", "login", "invitation", "setup"),)

    digest: Mapped[bytes] = mapped_column(primary_key=True)
    kind: Mapped[str]
    user_id: Mapped[int | None] = mapped_column(ForeignKey("users.id"))
    made_by: Mapped[int | None]
    """The lead who has seen a password link. It ends with their access."""
    expires_at: Mapped[datetime | None]


class ApiToken(Base):
    """A platform's key to the JSON API. Only its digest is stored."""

    __tablename__ = "api_tokens"

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str]
    digest: Mapped[bytes] = mapped_column(unique=True)
    made_by: Mapped[int | None] = mapped_column(ForeignKey("users.id"))
    """The lead who has seen it. The token works whatever becomes of their account."""
    created_at: Mapped[datetime] = mapped_column(default=now)
    revoked_at: Mapped[datetime | None]
    """The row stays, so that sending the form that made it again cannot bring it back."""
    task_id: Mapped[int | None] = mapped_column(ForeignKey("tasks.id"))
    """It is None for a token that reaches every task."""
    can: Mapped[list[str]]
    """Its purposes: "post", "read" and "enqueue"."""


class LoginAttempt(Base):
    """A recent attempt that has not succeeded."""

    __tablename__ = "login_attempts"

    id: Mapped[int] = mapped_column(primary_key=True)
    name_digest: Mapped[bytes]
    """Only a digest is kept, since people type passwords into the name field."""
    address: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=now)
