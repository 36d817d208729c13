"""The tokens with which platforms use the JSON API. Each has a name, and belongs to no person."""

import secrets
from collections.abc import Sequence
from typing import Literal, NamedTuple

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from review_queue.accounts import users
from review_queue.db.columns import now
from review_queue.db.engine import Database, Lock, lock
from review_queue.db.models import ApiToken, Task, User
from review_queue.errors import Forbidden, QueueError, quoted

PURPOSES = {
    "post": "post texts, appeals and reports",
    "read": "read items, the feed, health and metrics",
    "enqueue": "enqueue predictions",
}
USUAL = ("post", "read")
"""A prediction can replace a task's guidelines and routing, so few tokens may enqueue."""

_WITH_DIGEST = select(ApiToken).where(ApiToken.digest == bindparam("digest"))
_LIVE = select(ApiToken).where(ApiToken.revoked_at.is_(None)).order_by(ApiToken.id)
_GRANT = (
    select(ApiToken.can, ApiToken.task_id, Task.name)
    .outerjoin(Task, Task.id == ApiToken.task_id)
    .where(ApiToken.digest == bindparam("digest"), ApiToken.revoked_at.is_(None))
)


class Grant(NamedTuple):
    """What a request's token allows."""

    can: list[str]
    task_id: int | None
    task: str | None

    def check_purpose(self, purpose: str) -> None:
        if purpose not in self.can:
            raise Forbidden(
                f"This token may not {PURPOSES[purpose]}. Make one that may, with "
                f"`secondlook token add NAME --can {purpose}`."
            )

    def check_task(self, name: str) -> None:
        if self.task not in (None, name):
            raise Forbidden(
                f"This token is for the task {quoted(self.task)}, and not for {quoted(name)}."
            )


def add(
    session: Session,
    name: str,
    *,
    can: Sequence[str] = USUAL,
    task: Task | None = None,
    maker: User | None = None,
    secret: str | None = None,
) -> str:
    """Make a token and return its secret. Only the digest is stored, so it cannot be read again."""
    name = users.checked_name(name)
    if not can or not set(can) <= PURPOSES.keys():
        raise QueueError(f"Say what the token can do, with one or more of: {', '.join(PURPOSES)}.")
    lock(session, Lock.ACCOUNTS)
    if taken := _find(session, name):
        raise QueueError(f"There is already a token {quoted(taken.name)}. Choose another name.")
    secret = secret or secrets.token_urlsafe(32)
    session.add(
        ApiToken(
            name=name,
            digest=users.digest(secret),
            made_by=maker and maker.id,
            task_id=task and task.id,
            can=[purpose for purpose in PURPOSES if purpose in can],
        )
    )
    return secret


def grants_of(database: Database, secrets_sent: list[str]) -> list[Grant | Literal[False]]:
    """For each secret, False unless a token that works has it."""
    with database.read() as session:
        rows = {
            secret: session.connection().execute(_GRANT, {"digest": users.digest(secret)}).first()
            for secret in set(secrets_sent)
        }
    return [Grant(*row) if (row := rows[secret]) else False for secret in secrets_sent]


def revoke(token: ApiToken) -> None:
    token.revoked_at = token.revoked_at or now()


def live(session: Session) -> Sequence[ApiToken]:
    return session.scalars(_LIVE).all()


def with_secret(session: Session, secret: str) -> ApiToken | None:
    """The token that has this secret, even if it has been revoked."""
    return session.scalar(_WITH_DIGEST, {"digest": users.digest(secret)})


def named(session: Session, name: str) -> ApiToken:
    if token := _find(session, name):
        return token
    raise QueueError(f"There is no token {quoted(name)}. `secondlook token list` shows them all.")


def outliving(session: Session, user: User) -> list[str]:
    """What to tell someone who takes away the access of a lead who has seen some tokens."""
    return [
        f"The API token “{token.name}”, which {user.name} made, keeps working. "
        "Revoke it if they should no longer be able to use it."
        for token in session.scalars(_LIVE.where(ApiToken.made_by == user.id))
    ]


def _find(session: Session, name: str) -> ApiToken | None:
    wanted = users.fold_name(name)
    return next((each for each in live(session) if users.fold_name(each.name) == wanted), None)
