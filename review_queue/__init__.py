"""The review queue: stores predictions, hands the doubtful ones to people, keeps their verdicts.

Importing this package loads no database library; the functions below do when they are called.
"""

from collections.abc import Iterable

from review_queue.errors import QueueError
from review_queue.receipt import Enqueued

__all__ = ["Enqueued", "QueueError", "check", "enqueue"]


def check(db: str | None = None) -> None:
    """Create or reach the database at `db`, and raise `QueueError` if it cannot take predictions.

    `db` is a SQLAlchemy URL. None means SECONDLOOK_DB, or else `sqlite:///secondlook.db`.
    """
    from review_queue.db.engine import open_database

    with open_database(db) as database:
        database.check_writable()


def enqueue(lines: Iterable[str | bytes], db: str | None = None) -> Enqueued:
    """Store the lines of a predictions file: all of them or, after a `QueueError`, none."""
    from review_queue.db.engine import open_database
    from review_queue.intake.storing import store

    with open_database(db) as database:
        return store(database, lines)
