"""Sending one webhook's messages, signed by the Standard Webhooks scheme."""

import hashlib
import json
import logging
import ssl
import threading
import time
from collections import deque
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

import standardwebhooks
import urllib3
from sqlalchemy import select
from sqlalchemy.exc import SQLAlchemyError
from urllib3.exceptions import HTTPError, InvalidHeader, NewConnectionError, ProxyError

from review_queue.db.columns import now
from review_queue.db.engine import Database
from review_queue.db.models import Webhook
from review_queue.errors import QueueError
from review_queue.verdicts import feed
from review_queue.webhooks import outbox
from review_queue.webhooks.outbox import Failure

_log = logging.getLogger(__name__)

EVENT = "verdict.changed"
TIMEOUT_SECONDS = 15.0
"""The shortest that Standard Webhooks recommends."""
CONNECTIONS = 4
"""Messages on their way at once, so that a distant receiver can keep up."""

_POLL_SECONDS = 0.2
_ROUND_SECONDS = 1.0
"""Outcomes are stored about this often, which bounds what a killed worker sends twice."""
_SMALL_ANSWER_BYTES = 16_384


def cause_of(error: Exception) -> str:
    """The first line of a database's own words, without the statement."""
    return str(getattr(error, "orig", error)).strip().partition("\n")[0]


class Sender(threading.Thread):
    """Each webhook has a thread of its own, so a slow receiver delays only its own messages."""

    def __init__(self, database: Database, webhook: Webhook) -> None:
        super().__init__(name=f"webhook {webhook.id}", daemon=True)
        self._database, self._url, self._secret = database, webhook.url, webhook.secret
        self._own = select(Webhook).where(Webhook.secret == webhook.secret)
        self._signer = standardwebhooks.Webhook(webhook.secret)
        self._http = _connections(webhook.proxy)
        self._stopping = threading.Event()

    def stop(self) -> None:
        self._stopping.set()

    def join(self, timeout: float | None = _ROUND_SECONDS) -> None:
        """A receiver that hangs is not waited for. Its messages are sent again later."""
        super().join(timeout)

    def run(self) -> None:
        with self._http:
            while not self._stopping.is_set():
                try:
                    if not self.step():
                        self._stopping.wait(_POLL_SECONDS)
                except (SQLAlchemyError, QueueError) as error:
                    _log.error("The database failed for %s: %s", self.name, cause_of(error))
                    self._stopping.wait(_ROUND_SECONDS)

    def step(self) -> bool:
        """Send what is due, and read on in the feed. Returns whether there was work."""
        with self._database.read() as session:
            webhook = session.scalar(self._own)
            if webhook is None or outbox.is_paused(webhook):
                return False
            entries = outbox.due(session, webhook)
            if not entries and feed.newest_cursor(session) <= webhook.cursor:
                return False
        outcomes = self._send_all(entries[:1] if webhook.failures else entries)
        # If a power cut undoes this, the messages are only sent again.
        with self._database.write(durable=False) as session:
            if webhook := session.scalar(self._own.with_for_update()):
                outbox.record(session, webhook, outcomes)
                outbox.collect(session, webhook)
        if failure := next(filter(None, outcomes.values()), None):
            outcome = "is stopped" if failure.gone else "will send a message again"
            _log.warning("The %s %s: %s.", self.name, outcome, failure.cause)
        return True

    def _send_all(self, entries: list[dict[str, Any]]) -> dict[int, Failure | None]:
        """Send until one fails or the round is over. The rest stay due."""
        waiting, deadline = deque(entries), time.monotonic() + _ROUND_SECONDS
        outcomes: dict[int, Failure | None] = {}

        def send_in_turn() -> None:
            with suppress(IndexError):  # the other threads have taken the last
                while time.monotonic() < deadline and not self._stopping.is_set():
                    entry = waiting.popleft()
                    failure = outcomes[entry["cursor"]] = self._send(entry)
                    if failure:
                        waiting.clear()

        # An executor's threads would keep a worker from ending while a receiver hangs.
        threads = [
            threading.Thread(target=send_in_turn, daemon=True) for _ in entries[:CONNECTIONS]
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        return outcomes

    def _send(self, entry: dict[str, Any]) -> Failure | None:
        body = json.dumps({"type": EVENT, "timestamp": entry["at"], "data": entry})
        # The cursor alone would not do: a restored backup gives it out a second time.
        name = ascii([self._secret, *(entry[key] for key in ("cursor", "task", "id", "at"))])
        message_id, moment = f"msg_{hashlib.sha256(name.encode()).hexdigest()[:32]}", now()
        headers = {
            "Content-Type": "application/json",
            "User-Agent": "secondlook",
            "webhook-id": message_id,
            "webhook-timestamp": str(int(moment.timestamp())),
            "webhook-signature": self._signer.sign(message_id, moment, body),
        }
        try:
            response = self._http.urlopen(
                "POST", self._url, body=body, headers=headers, redirect=False, preload_content=False
            )
        except (HTTPError, OSError, ValueError) as error:
            return Failure(_why_unreached(error))
        _let_go(response)
        if 200 <= response.status < 300:
            return None
        cause = f"the receiver answered {response.status}"
        if 300 <= response.status < 400:
            cause += ", and redirects are not followed"
        return Failure(
            cause, answered=True, retry_after=_retry_after(response), gone=response.status == 410
        )


def _connections(proxy: str | None) -> urllib3.PoolManager:
    timeout = urllib3.Timeout(total=TIMEOUT_SECONDS)
    options: dict[str, Any] = {"maxsize": CONNECTIONS, "retries": False, "timeout": timeout}
    if proxy is None:
        return urllib3.PoolManager(**options)
    login = urllib3.util.parse_url(proxy).auth
    headers = urllib3.make_headers(proxy_basic_auth=login and unquote(login))
    return urllib3.ProxyManager(proxy, proxy_headers=headers, **options)


def _let_go(response: urllib3.BaseHTTPResponse) -> None:
    """Keep the connection for the next message, unless that means reading a long answer."""
    length = response.length_remaining
    if length is not None and length <= _SMALL_ANSWER_BYTES:
        response.drain_conn()
    else:
        response.close()
    response.release_conn()


def _retry_after(response: urllib3.BaseHTTPResponse) -> float:
    try:
        return urllib3.Retry().get_retry_after(response) or 0.0
    except (InvalidHeader, OverflowError, ValueError):
        return 0.0


def _why_unreached(error: Exception) -> str:
    """Leads read this, so it leaves out the address, whose path may be a secret."""
    if isinstance(error, ProxyError):
        return "the proxy cannot be reached, or refuses the connection"
    timed_out = isinstance(error, urllib3.exceptions.TimeoutError)
    if timed_out and not isinstance(error, NewConnectionError):
        return f"the receiver did not answer within {TIMEOUT_SECONDS:g} seconds"
    inner = error.__cause__ or next((x for x in error.args if isinstance(x, Exception)), error)
    if isinstance(inner, ssl.SSLCertVerificationError):
        return f"the receiver's certificate is not trusted ({inner.verify_message.rstrip('.')})"
    return f"the connection failed ({getattr(inner, 'strerror', None) or type(inner).__name__})"
