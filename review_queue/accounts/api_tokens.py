"""The tokens with which platforms use the JSON API. Each has a name, and belongs to no person."""

import secrets
from collections.abc import Sequence
from itertools import count

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from review_queue.accounts import users
from review_queue.db.columns import now
from review_queue.db.engine import Lock, lock
from review_queue.db.models import ApiToken, User
from review_queue.errors import QueueError, quoted

_STEM_CHARACTERS = 50
"""So much of a user's name goes into a token's, which leaves room for a number."""
_WITH_DIGEST = select(ApiToken).where(ApiToken.digest == bindparam("digest"))
_LIVE = select(ApiToken).where(ApiToken.revoked_at.is_(None)).order_by(ApiToken.id)


def add(
    session: Session, name: str, *, maker: User | None = None, secret: str | None = None
) -> str:
    """Make a token and return its secret. Only the digest is stored, so it cannot be read again."""
    name = users.checked_name(name)
    lock(session, Lock.ACCOUNTS)
    if taken := _find(session, name):
        raise QueueError(f"There is already a token {quoted(taken.name)}. Choose another name.")
    secret = secret or secrets.token_urlsafe(32)
    session.add(ApiToken(name=name, digest=users.digest(secret), made_by=maker and maker.id))
    return secret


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


def made_by(session: Session, user: User) -> Sequence[ApiToken]:
    return session.scalars(_LIVE.where(ApiToken.made_by == user.id)).all()


def name_after(session: Session, user: User) -> str:
    """A free name such as "lena-2", for a token that was given none."""
    lock(session, Lock.ACCOUNTS)
    taken = {users.fold_name(token.name) for token in live(session)}
    names = (f"{user.name[:_STEM_CHARACTERS]}-{number}" for number in count(1))
    return next(name for name in names if users.fold_name(name) not in taken)


def outliving(session: Session, user: User) -> list[str]:
    """What to tell someone who takes away the access of a lead who has seen some tokens."""
    return [
        f"The API token “{token.name}”, which {user.name} made, keeps working. "
        "Revoke it if they should no longer be able to use it."
        for token in made_by(session, user)
    ]


def _find(session: Session, name: str) -> ApiToken | None:
    wanted = users.fold_name(name)
    return next((each for each in live(session) if users.fold_name(each.name) == wanted), None)
