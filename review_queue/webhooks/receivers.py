"""Adding and removing webhooks, and how far behind each one is."""

import base64
import secrets
from typing import Any
from urllib.parse import urlsplit

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from review_queue.db.columns import now
from review_queue.db.models import Delivery, Task, Verdict, Webhook
from review_queue.errors import QueueError, quoted
from review_queue.verdicts import feed
from review_queue.webhooks import outbox

_SECRET_BYTES = 32


def add(
    session: Session,
    url: str,
    task: Task | None,
    *,
    after: int | None = None,
    proxy: str | None = None,
) -> Webhook:
    """A webhook for the feed's entries after the cursor `after`, or else from now on."""
    url, task_id = _checked(url), task.id if task else None
    if proxy is not None and not (_is_address(proxy) and proxy.isascii()):
        raise QueueError("--proxy needs an address such as http://proxy.example.org:3128.")
    for other in session.scalars(select(Webhook).where(Webhook.url == url)):
        if other.task_id == task_id or None in (other.task_id, task_id):
            raise QueueError(f"Webhook {other.id} already sends there. Remove it to replace it.")
    newest = feed.newest_cursor(session)
    if after is not None and after > newest:
        raise QueueError(f"--after is {after}, and the feed's newest cursor is {newest}.")
    webhook = Webhook(
        url=url,
        secret="whsec_" + base64.b64encode(secrets.token_bytes(_SECRET_BYTES)).decode(),
        task_id=task_id,
        cursor=newest if after is None else after,
        proxy=proxy,
    )
    session.add(webhook)
    session.flush()
    return webhook


def _is_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        return False
    return bool(valid) and url.isprintable() and " " not in url


def _checked(url: str) -> str:
    # No message repeats the address, since it may hold a password.
    if not _is_address(url := url.strip()):
        raise QueueError("A webhook needs an address such as https://example.org/hooks/verdicts.")
    if "@" in urlsplit(url).netloc:
        raise QueueError(
            "A webhook's address may hold no password. The receiver can trust a message by its "
            "signature."
        )
    return url


def named(session: Session, name: str) -> Webhook:
    """The webhook with this number or address."""
    found = [x for x in session.scalars(select(Webhook)) if name.strip() in (str(x.id), x.url)]
    if len(found) != 1:
        cause = "Several webhooks have the address" if found else "There is no webhook"
        raise QueueError(f"{cause} {quoted(name)}. Give a number from `secondlook webhook list`.")
    return found[0]


def remove(session: Session, webhook: Webhook) -> int:
    """Returns how many messages it had yet to send."""
    session.refresh(webhook, with_for_update=True)
    unsent = figures_of(session, webhook)["waiting"]
    session.execute(delete(Delivery).where(Delivery.webhook_id == webhook.id))
    session.delete(webhook)
    return unsent


def delivery_figures(session: Session, task_id: int | None) -> list[dict[str, Any]]:
    return [
        figures_of(session, webhook)
        for webhook in session.scalars(select(Webhook).order_by(Webhook.id)).all()
        if task_id is None or webhook.task_id in (None, task_id)
    ]


def figures_of(session: Session, webhook: Webhook) -> dict[str, Any]:
    own = Delivery.webhook_id == webhook.id
    ahead = outbox.uncollected(webhook).subquery()
    counts, firsts = zip(
        session.execute(select(func.count(), func.min(Delivery.verdict_id)).where(own)).one(),
        session.execute(select(func.count(), func.min(ahead.c.id))).one(),
        strict=True,
    )
    first = next(filter(None, firsts), None)
    age = now() - session.get_one(Verdict, first).created_at if first else None
    failed = select(Delivery.error).where(own, Delivery.error.is_not(None))
    error = session.scalar(failed.order_by(Delivery.due_at.desc()).limit(1))
    if webhook.stopped_at:
        error = "the receiver answered 410"
    return {
        "id": webhook.id,
        "host": urlsplit(webhook.url).netloc,  # a path or a query may be a secret
        "waiting": sum(counts),
        "oldest_seconds": None if age is None else round(max(0.0, age.total_seconds()), 1),
        "failing": error is not None,
        "stopped": webhook.stopped_at is not None,
        "error": error,
    }
