"""Users, their passwords and their tokens."""

import hashlib
import secrets
import unicodedata
from collections.abc import Sequence

from sqlalchemy import bindparam, delete, func, select
from sqlalchemy.orm import Session
from werkzeug.security import generate_password_hash

from review_queue import limits
from review_queue.db.columns import now
from review_queue.db.engine import Lock, lock
from review_queue.db.models import ROLES, LoginAttempt, Secret, Token, User
from review_queue.errors import QueueError, quoted
from review_queue.pages.context import Account
from review_queue.review import drafts, leases
from review_queue.verdicts import settling

_LIFETIMES = {"login": limits.LOGIN, "invitation": limits.INVITATION, "setup": limits.INVITATION}
_TOKEN_OWNER = (
    select(User.id, User.name, User.role, User.hide_text)
    .join(Token)
    .where(Token.digest == bindparam("digest"), Token.kind == bindparam("kind"), ~User.disabled)
    .where(Token.expires_at > bindparam("now"))
)


def fold_name(name: str) -> str:
    """The form in which names are compared."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def digest(secret: str) -> bytes:
    return hashlib.sha256(secret.encode("utf-8", "surrogatepass")).digest()


def hash_password(password: str) -> str:
    """Hashing is slow on purpose, so call this outside a transaction."""
    allowed = limits.PASSWORD_CHARACTERS
    if len(password) not in allowed:
        raise QueueError(f"A password needs {allowed.start} to {allowed.stop - 1:,} characters.")
    try:
        return generate_password_hash(password)
    except UnicodeEncodeError:
        raise QueueError("The password is not valid Unicode text.") from None


def all_users(session: Session) -> Sequence[User]:
    return session.scalars(select(User).order_by(User.disabled, User.folded_name)).all()


def find(session: Session, name: str) -> User | None:
    return session.scalar(select(User).where(User.folded_name == fold_name(name)))


def named(session: Session, name: str) -> User:
    if user := find(session, name):
        return user
    raise QueueError(f"There is no user {quoted(name)}. `secondlook user list` shows them all.")


def has_lead(session: Session, *, besides: User | None = None) -> bool:
    """Whether some lead can log in."""
    leads = select(User.id).where(
        User.role == "lead", ~User.disabled, User.password_hash.is_not(None)
    )
    return any(besides is None or besides.id != lead for lead in session.scalars(leads).all())


def checked_name(name: str) -> str:
    name = name.strip()
    if not name or len(fold_name(name)) > limits.NAME_CHARACTERS or not name.isprintable():
        raise QueueError(f"A name needs 1 to {limits.NAME_CHARACTERS} printable characters.")
    return name


def add(session: Session, name: str, role: str, password_hash: str | None = None) -> User:
    name = checked_name(name)
    _check_role(role)
    lock(session, Lock.ACCOUNTS)
    if taken := find(session, name):
        raise QueueError(f"There is already a user {quoted(taken.name)}. Choose another name.")
    user = User(name=name, folded_name=fold_name(name), role=role, password_hash=password_hash)
    session.add(user)
    session.flush()
    return user


def set_password(session: Session, user: User, password_hash: str) -> None:
    """Set the password, and end the user's logins, any link for another, and any lockout."""
    user.password_hash = password_hash
    revoke_tokens(session, user, "login", "invitation")
    session.execute(
        delete(LoginAttempt).where(LoginAttempt.name_digest == digest(user.folded_name))
    )


def set_role(session: Session, user: User, role: str) -> None:
    _check_role(role)
    if role != "lead":
        _require_another_lead(session, user)
        _end_links_seen_by(session, user)
    user.role = role


def set_disabled(session: Session, user: User, *, disabled: bool) -> None:
    if disabled:
        lock(session, Lock.BULK)
        _require_another_lead(session, user)
        _end_links_seen_by(session, user)
        revoke_tokens(session, user, *_LIFETIMES)
        leases.release(session, user.id)
        drafts.discard_all(session, user.id)
    user.disabled = disabled
    if disabled:
        settling.hand_over_stuck_appeals(session)


def invite(session: Session, user: User, maker_id: int, secret: str) -> None:
    """Make a password link. The old password may have leaked, so it ends now, with its logins."""
    if user.id == maker_id:
        raise QueueError("Change your own password under Settings.")
    issue_token(session, "invitation", user, secret, made_by=maker_id)
    user.password_hash = None
    revoke_tokens(session, user, "login")
    leases.release(session, user.id)


def _end_links_seen_by(session: Session, user: User) -> None:
    """They could log in as whomever they invited. A link with no known maker may be theirs."""
    if user.role == "lead":
        theirs = func.coalesce(Token.made_by, user.id) == user.id
        session.execute(delete(Token).where(Token.kind == "invitation", theirs))


def issue_token(
    session: Session,
    kind: str,
    user: User | None,
    secret: str | None = None,
    *,
    made_by: int | None = None,
) -> str:
    """Make a login or a one-time link. Only its digest is stored, so it cannot be read again."""
    if user and user.disabled:
        raise QueueError(f"{quoted(user.name)} is disabled. Enable the account first.")
    if kind == "invitation" and user:
        revoke_tokens(session, user, "invitation")
    lock(session, Lock.ACCOUNTS)
    session.execute(delete(Token).where(Token.expires_at < now()))
    secret = secret or secrets.token_urlsafe(32)
    session.add(
        Token(
            digest=digest(secret),
            kind=kind,
            user_id=user.id if user else None,
            made_by=made_by,
            expires_at=now() + _LIFETIMES[kind],
        )
    )
    return secret


def token_owner(session: Session, kind: str, token: str) -> Account | None:
    """The enabled user whose live token this is."""
    values = {"digest": digest(token), "kind": kind, "now": now()}
    found = session.connection().execute(_TOKEN_OWNER, values).first()
    return Account(*found) if found else None


def is_live_setup_token(session: Session, token: str) -> bool:
    """Whether the token may create the first lead."""
    found = session.get(Token, digest(token))
    if found is None or found.kind != "setup" or found.expires_at is None:
        return False
    return found.expires_at > now() and not has_lead(session)


def revoke_tokens(session: Session, user: User, *kinds: str) -> None:
    lock(session, Lock.ACCOUNTS)
    session.execute(delete(Token).where(Token.user_id == user.id, Token.kind.in_(kinds)))


def delete_token(session: Session, token: str) -> None:
    session.execute(delete(Token).where(Token.digest == digest(token)))


def live_invitations(session: Session) -> dict[int | None, bytes]:
    """The digest of each user's password link, for those who have one that still works."""
    live = select(Token).where(Token.kind == "invitation", Token.expires_at > now())
    return {token.user_id: token.digest for token in session.scalars(live)}


def signing_key(session: Session) -> str:
    """The key that signs cookies and forms. It is stored so that every process has the same."""
    lock(session, Lock.ACCOUNTS)
    secret = session.get(Secret, "signing")
    if secret is None:
        secret = Secret(name="signing", value=secrets.token_hex(32))
        session.add(secret)
    return secret.value


def _check_role(role: str) -> None:
    if role not in ROLES:
        raise QueueError(f"The role must be {' or '.join(ROLES)}, not {quoted(role)}.")


def _require_another_lead(session: Session, user: User) -> None:
    lock(session, Lock.ACCOUNTS)
    if has_lead(session) and not has_lead(session, besides=user):
        raise QueueError(f"{quoted(user.name)} is the only lead. Make someone else a lead first.")
