"""The API's own errors, and the HTTP status of each that a route can raise."""

from review_queue.errors import Conflict, Forbidden, QueueError
from review_queue.live import appeals, receiving


class Refusal(QueueError):
    """A bad request, with the code by which its protocol names the cause."""

    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.protocol_code = code


class NotNow(QueueError):
    """The same request may succeed later."""


class TooManyAtOnce(NotNow):
    def __init__(self) -> None:
        super().__init__(
            "The site is handling as many long API requests as it may. Nothing was stored. "
            "Send the request again shortly."
        )


_STATUS = {
    Forbidden: 403,
    receiving.NoSetup: 404,
    appeals.NoSuchItem: 404,
    Conflict: 409,
    appeals.NoVerdict: 409,
    receiving.BacklogFull: 429,
    NotNow: 503,
}


def status_of(error: QueueError) -> int:
    return next((_STATUS[kind] for kind in type(error).__mro__ if kind in _STATUS), 400)
