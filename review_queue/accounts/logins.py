"""Logging in, with a limit on guesses."""

import secrets
from datetime import timedelta
from functools import cache

from sqlalchemy import delete, select
from werkzeug.security import check_password_hash

from review_queue.accounts import users
from review_queue.db.columns import now
from review_queue.db.engine import Database, Lock, lock
from review_queue.db.models import LoginAttempt, User
from review_queue.errors import QueueError

WINDOW = timedelta(minutes=15)
PER_NAME_AND_ADDRESS = 5
PER_NAME = 25  # higher, so that a stranger cannot so easily lock a moderator out
PER_ADDRESS = 100  # a team may share one


class TooManyAttempts(QueueError):
    def __init__(self) -> None:
        minutes = WINDOW.seconds // 60
        super().__init__(f"Too many failed attempts. Try again in {minutes} minutes.")


def authenticate(database: Database, name: str, password: str, address: str) -> User | None:
    """The user with this name and password, if there is one and they are enabled."""
    name_digest = users.digest(users.fold_name(name))
    same_name, same_address = (
        LoginAttempt.name_digest == name_digest,
        LoginAttempt.address == address,
    )
    # Counted as failed until it succeeds, so that guesses sent together cannot all get through.
    with database.write() as session:
        lock(session, Lock.ACCOUNTS)
        session.execute(delete(LoginAttempt).where(LoginAttempt.created_at < now() - WINDOW))
        recent = session.execute(select(same_name, same_address).where(same_name | same_address))
        attempts = recent.all()
        if (
            sum(by_name and by_address for by_name, by_address in attempts) >= PER_NAME_AND_ADDRESS
            or sum(by_name for by_name, _ in attempts) >= PER_NAME
            or sum(by_address for _, by_address in attempts) >= PER_ADDRESS
        ):
            raise TooManyAttempts
        session.add(LoginAttempt(name_digest=name_digest, address=address))
        user = users.find(session, name)

    stored = user.password_hash if user and not user.disabled else None
    if not check_password_hash(stored or _decoy(), password) or not stored:
        return None
    with database.write() as session:
        lock(session, Lock.ACCOUNTS)
        session.execute(delete(LoginAttempt).where(same_name, same_address))
    return user


@cache
def _decoy() -> str:
    """A hash to check against, so that an unknown name is refused as slowly as a password."""
    return users.hash_password(secrets.token_hex())
