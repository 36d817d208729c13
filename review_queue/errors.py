"""The errors that users are meant to read."""

import click


class QueueError(click.ClickException):
    """The message names the cause and the fix; commands show it without a traceback."""


class BadLine(QueueError):
    """A line of a predictions file that cannot be stored."""

    def __init__(self, number: int, cause: str) -> None:
        self.number = number
        self.cause = f"{cause} Nothing was stored."
        super().__init__(f"Line {number}: {self.cause}")


class Conflict(BadLine):
    """A line whose id is already taken by another text."""


class Busy(QueueError):
    """Another writer held the database for longer than we could wait."""

    def __init__(self) -> None:
        super().__init__(
            "The database is busy with a long write, such as a large enqueue. Try again shortly."
        )


def quoted(value: object, limit: int = 60) -> str:
    """Show a user's value in a message: short, and safe for any terminal."""
    text = repr(value)
    return text if len(text) <= limit else f"{text[:limit]}…"
