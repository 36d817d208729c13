"""Requests to the server: deadlines, retries, the cache, and errors without the key in them."""

import json
import random
import threading
import time
import weakref
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import openai

from harness_plugin.backends.openai.error_replies import ErrorReply
from harness_plugin.backends.openai.options import KEY_VARIABLE, ServerOptions
from harness_plugin.backends.openai.replies import Reply, encodable, read_reply
from harness_plugin.backends.openai.reply_cache import ReplyCache, cache_path, request_key
from harness_plugin.backends.openai.usage import Usage
from harness_plugin.core.errors import SecondlookError

FIRST_WAIT = 0.5
LONGEST_WAIT = 30.0
LONGEST_RETRY_AFTER = 900.0
FILTERED = "the provider's content filter blocked the text"
# A flawed reply is paid for, and at temperature 0 tends to come again.
_FLAWED_RETRIES = 2

T = TypeVar("T")
Check = Callable[[Reply], str | None]
"""Says what is wrong with a reply that is worth asking for again."""


class Unanswered(Exception):
    """One request got no usable reply. The message is a short cause; other requests may do."""

    def __init__(self, cause: str, detail: str = "", status: int | None = None) -> None:
        super().__init__(f"{cause}: {detail}" if detail else cause)
        self.cause = cause
        self.status = status


class TooLong(Exception):
    """The prompt does not fit the model's context."""


class Stopped(Exception):
    """The run is ending, so no new request is sent."""


class Flawed(Unanswered):
    """The server said all was well, and it was not."""


class Server:
    """Safe to share between threads. The client library's own retries are off: here a
    Retry-After holds back every thread, and waits end when the run does."""

    def __init__(self, options: ServerOptions) -> None:
        self.usage = Usage()
        self._thread = threading.local()
        self._options = options
        self._key = options.key()
        path = cache_path(options.cache)
        self.cache = ReplyCache(path) if path else None
        self._quiet_until = 0.0
        self._lock = threading.Lock()
        self._client = openai.OpenAI(
            base_url=options.base_url,
            api_key=self._key or "none",
            timeout=options.timeout,
            max_retries=0,
        )
        weakref.finalize(self, self._client.close)

    def stop_on(self, event: threading.Event) -> None:
        """Once `event` is set, the calling thread sends nothing more and waits no longer."""
        self._thread.stopping = event

    def models(self) -> list[dict[str, Any]]:
        """The models that the server lists; none where it has no such page."""
        try:
            body = self._fetch(self._client.models.with_streaming_response.list)
            return [entry for entry in json.loads(body)["data"] if isinstance(entry["id"], str)]
        except (openai.APIError, Unanswered, KeyError, TypeError, ValueError):
            return []

    def complete(
        self,
        body: Mapping[str, Any],
        purpose: str,
        check: Check | None = None,
        cache_under: Any = None,
        about: str | None = None,
    ) -> Reply:
        """Get a reply that passes `check`. It is cached unless `cache_under` is None, as one
        `about` a user's text."""
        cache = self.cache if cache_under is not None else None
        key = request_key(self._options.base_url, cache_under, body)
        if cache and (reply := cache.get(key, about)):
            self.usage.add(purpose, reply, cached=True)
            return reply

        def attempt() -> Reply:
            reply = self._post(body)
            self.usage.add(purpose, reply, cached=False)
            if check and (flaw := check(reply)):
                raise Flawed(flaw)
            return reply

        reply = self._persist(attempt)
        if cache:
            cache.put(key, reply, about)
        return reply

    def _post(self, body: Mapping[str, Any]) -> Reply:
        fields = dict(body)
        model, messages = fields.pop("model"), fields.pop("messages")
        create = self._client.chat.completions.with_streaming_response.create
        raw = self._fetch(lambda: create(model=model, messages=messages, extra_body=fields))
        try:
            reply = read_reply(raw)
        except ValueError as error:
            raise Unanswered(str(error), self._quote(raw.decode(errors="replace"))) from None
        for choice in reply.choices:
            choice.text = self._redact(choice.text)
        return reply

    def _fetch(self, request: Callable[[], AbstractContextManager[Any]]) -> bytes:
        """The library's timeout restarts at every byte, so a trickle needs a deadline too."""
        deadline = time.monotonic() + self._options.timeout
        late = Unanswered(f"no reply within timeout={self._options.timeout:g} seconds")
        body = bytearray()
        try:
            with request() as response:
                for chunk in response.iter_bytes():
                    body += chunk
                    if time.monotonic() > deadline:
                        raise late
        except (openai.APIStatusError, Unanswered):
            raise
        except Exception as error:
            # Faults in the middle of a body arrive as the HTTP library's own exceptions.
            if "Timeout" in type(error).__name__:
                raise late from None
            detail = self._quote(str(error.__cause__ or error))
            raise Unanswered("the connection failed", detail) from None
        return bytes(body)

    def _persist(self, attempt: Callable[[], T]) -> T:
        retries, flaws, wait = 0, 0, 0.0
        while True:
            self._wait(wait)
            try:
                return attempt()
            except openai.APIStatusError as error:
                fault = self._judge(ErrorReply.read(error))
            except Unanswered as error:
                fault = error
            flaws += isinstance(fault, Flawed)
            lasting = fault.status and fault.status < 500 and fault.status not in (408, 409, 429)
            if lasting or flaws > _FLAWED_RETRIES or retries >= self._options.max_retries:
                raise fault
            self.usage.note(f"retries because {fault.cause}")
            wait = min(FIRST_WAIT * 2 ** min(retries, 20), LONGEST_WAIT) * random.uniform(0.75, 1)
            retries += 1

    def _wait(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        stopping = getattr(self._thread, "stopping", None) or threading.Event()
        while not stopping.is_set():
            left = max(until, self._quiet_until) - time.monotonic()
            if left <= 0:
                return
            stopping.wait(left)
        raise Stopped

    def _judge(self, error: ErrorReply) -> Unanswered:
        """Raise what ends the run or calls for a shorter text; return any other fault."""
        status, address, detail = error.status, self._options.base_url, self._quote(error.message)
        if status == 401:
            # Servers quote parts of a wrong key, so their words are left out.
            problem = "did not accept the key" if self._key else "wants a key"
            raise SecondlookError(f"{address} {problem}. Set {KEY_VARIABLE}.") from None
        if error.spend_limit:
            raise SecondlookError(
                f"The account at {address} has reached its spend limit ({detail}). Raise the limit."
            ) from None
        if error.no_credit:
            raise SecondlookError(
                f"The account at {address} has no credit left ({detail}). Add some."
            ) from None
        if error.filtered:
            return Unanswered(FILTERED, detail, status)
        if error.too_long:
            raise TooLong from None
        if (pause := error.pause) > LONGEST_RETRY_AFTER:
            raise SecondlookError(
                f"{address} asks for a pause of {pause / 60:,.0f} minutes. Wait that long."
            ) from None
        with self._lock:
            self._quiet_until = max(self._quiet_until, time.monotonic() + pause)
        return Unanswered(f"the server answered {status}", detail, status)

    def _redact(self, text: str) -> str:
        # A placeholder such as "none" is no secret, and may well be an answer.
        return text.replace(self._key, "[key]") if self._key and len(self._key) >= 8 else text

    def _quote(self, text: str) -> str:
        return excerpt(self._redact(encodable(text)), 300)


def excerpt(text: str, length: int) -> str:
    """One short line, without characters that would steer a terminal."""
    line = "".join(char for char in " ".join(text.split()) if char.isprintable())
    return line if len(line) <= length else line[: length - 1] + "…"
