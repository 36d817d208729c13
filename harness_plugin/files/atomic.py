"""Writing a command's output, so that neither an input nor an earlier output can be lost."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TextIO

from harness_plugin.core.errors import SecondlookError
from review_queue.contract import atomic


@contextmanager
def replacing(path: str | PathLike[str]) -> Iterator[TextIO]:
    """Open a UTF-8 file that takes the place of `path` when the block ends without an error."""
    with (
        atomic.replacing(Path(path), SecondlookError) as partial,
        partial.open("w", encoding="utf-8", newline="\n") as file,
    ):
        yield file
