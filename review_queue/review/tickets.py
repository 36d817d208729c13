"""The signed record of what one person was shown, which comes back in their form."""

import json
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

from flask import current_app
from itsdangerous import BadData, URLSafeSerializer, base64_encode

from review_queue.db.columns import AnyRow, now
from review_queue.db.models import Item
from review_queue.pages.forms import fingerprint


@dataclass(frozen=True, kw_only=True)
class Ticket:
    """It is signed but not secret, so it holds nothing about why the item is in the queue."""

    item_id: int
    user_id: int
    run_id: int
    round: int
    guidelines_id: int | None
    guess_visible: bool
    shown_at: float
    nonce: str
    labels: str
    """The fingerprint of the labels that were offered, which the form names by position."""
    item_state: str
    """What `state_of` gave for the item."""


_NAMES = [field.name for field in fields(Ticket)]


def issue(
    item: Item | AnyRow,
    user_id: int,
    labels: Sequence[str],
    *,
    guidelines_id: int | None = None,
    guess_visible: bool = False,
) -> Ticket:
    return Ticket(
        item_id=item.id,
        user_id=user_id,
        run_id=item.run_id,
        round=item.round,
        guidelines_id=guidelines_id,
        guess_visible=guess_visible,
        shown_at=now().timestamp(),
        nonce=secrets.token_urlsafe(12),
        labels=fingerprint(labels),
        item_state=state_of(item),
    )


def state_of(item: Item | AnyRow) -> str:
    """A fingerprint that changes whenever the item's state, verdict or votes do."""
    return fingerprint([item.round, item.state, item.verdict, item.votes, item.changed_at])


def sign(ticket: Ticket) -> str:
    return _serializer().dumps([getattr(ticket, name) for name in _NAMES])


def read(signed: str) -> Ticket | None:
    """The ticket, unless this queue did not sign it."""
    try:
        return Ticket(**dict(zip(_NAMES, _serializer().loads(signed), strict=True)))
    except (BadData, ValueError):
        return None


def own(signed: str, user_id: int) -> Ticket | None:
    """The ticket, if it was issued to this person."""
    ticket = read(signed)
    return ticket if ticket and ticket.user_id == user_id else None


class _Serializer(URLSafeSerializer):
    def dump_payload(self, obj: Any) -> bytes:
        """Its parent first tries to compress, which takes longer than all the rest."""
        return base64_encode(json.dumps(obj))


def _serializer() -> URLSafeSerializer:
    return _Serializer(current_app.config["SECRET_KEY"], salt="ticket")
