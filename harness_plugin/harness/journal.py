"""The answers of a run that has not finished, from which the same command continues."""

import logging
import os
import pickle
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import click
from filelock import FileLock, Timeout

logger = logging.getLogger(__name__)

_KEPT_SECONDS = 30 * 86_400


class Journal(dict[str, Any]):
    """The store of a `Cache`. Each answer is appended to a file, which costs a GPU run far less
    than a database would. It is a pickle, and so lies in a folder that only its user can write."""

    def __init__(self, file: BinaryIO) -> None:
        self._file: BinaryIO | None = file
        whole = file.seek(0)
        with suppress(Exception):  # The end, or the record that a kill cut short.
            while True:
                self.update([pickle.load(file)])
                whole = file.tell()
        file.truncate(whole)

    def __setitem__(self, key: str, answer: Any) -> None:
        super().__setitem__(key, answer)
        try:
            if self._file:
                self._file.write(pickle.dumps((key, answer)))
                self._file.flush()
        except OSError as error:
            self._file = None
            _warn(error.strerror)


@contextmanager
def journal(run: str) -> Iterator[Journal | None]:
    """The journal of the run with this fingerprint. It is deleted if the block ends well. A run
    that cannot have one goes on without."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "secondlook", "runs")
    path, answers, finished = folder / f"{run}.journal", None, False
    with ExitStack() as held:
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
            held.enter_context(FileLock(path.with_suffix(".lock"), timeout=0))
            file = path.open("a+b")
            held.callback(_close, file)
            answers = Journal(file)
            _remove_abandoned(folder, path)
        except OSError as error:
            _warn("the same one is running" if isinstance(error, Timeout) else str(error))
        if answers:
            click.echo(f"Continuing an interrupted run from its answers in {path}.", err=True)
        try:
            yield answers
            finished = True
        finally:
            if answers and not finished:
                click.echo("The answers so far are kept. The same command continues.", err=True)
            elif answers is not None:
                held.close()
                with suppress(OSError):
                    path.unlink()
                    path.with_suffix(".lock").unlink()


def _close(file: BinaryIO) -> None:
    with suppress(OSError):  # A full disk fails once more on what it did not take.
        file.close()


def _remove_abandoned(folder: Path, own: Path) -> None:
    for path in folder.glob("*.journal"):
        with suppress(OSError):
            if path != own and path.stat().st_mtime < time.time() - _KEPT_SECONDS:
                path.unlink()
                path.with_suffix(".lock").unlink()


def _warn(cause: str | None) -> None:
    logger.warning("This run cannot keep its answers, to continue if interrupted: %s.", cause)
