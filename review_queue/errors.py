"""The errors that users are meant to read."""

import click


class QueueError(click.ClickException):
    """The message names the cause and the fix; commands show it without a traceback."""


class BadLine(QueueError):
    """A line of a file or a request that cannot be read, or cannot be stored."""

    def __init__(self, number: int, cause: str) -> None:
        self.number, self.fault = number, cause
        self.cause = f"{cause} Nothing was stored."
        super().__init__(f"Line {number}: {self.cause}")


class Conflict(BadLine):
    """A line whose id is already taken by another text."""


class BadRow(QueueError):
    """A row of labels that cannot be imported."""

    def __init__(self, number: int, cause: str) -> None:
        self.number = number
        self.cause = f"{cause} Nothing was imported."
        super().__init__(f"Row {number}: {self.cause}")


class Forbidden(QueueError):
    """An API token is good, but was made for something else."""


class Busy(QueueError):
    """The database cannot take a write just now, and the same write may succeed later."""

    def __init__(
        self, message: str = "The database is busy with a long write. Try again shortly."
    ) -> None:
        super().__init__(message)


class DiskFull(Busy):
    """The database can be read, but has no room for a write."""

    def __init__(self) -> None:
        super().__init__(
            "The database cannot be written to: its disk is full, or refuses to write. "
            "Make room on it, then try again."
        )


def quoted(value: object, limit: int = 60) -> str:
    """Show a user's value in a message: short, and safe for any terminal."""
    text = repr(value)
    return text if len(text) <= limit else f"{text[:limit]}…"
