"""The one place where predictions pass from this package to the review queue."""

from collections.abc import Iterable
from urllib.parse import parse_qs, urlsplit

import review_queue
from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.label_set import LabelSet
from harness_plugin.core.records import Prediction
from harness_plugin.core.settings import Settings
from harness_plugin.files.predictions_file import to_line


def refuse_password(settings: Settings) -> None:
    """lm-eval prints its model arguments and saves them with the results."""
    credentials = settings.queue.partition("://")[2].rpartition("@")[0]
    if ":" in credentials or "password" in parse_qs(urlsplit(settings.queue).query):
        raise SecondlookError(
            "The queue's URL holds a password, which lm-eval would print and save with the "
            "results. Put the URL in SECONDLOOK_DB, and leave queue= out."
        )


def check(settings: Settings) -> None:
    """Raise now if the queue could not take predictions after the run."""
    if settings.queue != "off":
        try:
            review_queue.check(database_url(settings))
        except review_queue.QueueError as error:
            raise SecondlookError(f"{error.message} To run without a queue: queue=off.") from None


def check_label_set(label_set: LabelSet, settings: Settings) -> None:
    """Raise now if the queue would refuse every line, as it does for overlong guidelines."""
    from review_queue.errors import BadLine
    from review_queue.intake.lines import parse

    if settings.queue != "off":
        line = Prediction(**label_set.prediction_fields(), id="1", text="", label="", confidence=0)
        try:
            parse(to_line(line), 1)
        except BadLine as error:
            cause = error.cause.removesuffix(" Nothing was stored.")
            raise SecondlookError(
                f"The queue would refuse this label set: {cause} Correct it before scoring."
            ) from None


def enqueue(predictions: Iterable[Prediction], settings: Settings) -> str | None:
    """Store routed predictions, and say what was stored and how to review it."""
    if settings.queue == "off":
        return None
    try:
        return str(review_queue.enqueue(map(to_line, predictions), database_url(settings)))
    except review_queue.QueueError as error:
        raise SecondlookError(error.message) from None


def database_url(settings: Settings) -> str | None:
    """None stands for SECONDLOOK_DB, or else the default file."""
    return None if settings.queue == "on" else settings.queue
