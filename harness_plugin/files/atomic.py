"""Writing a file so that a failure leaves the old one in place."""

import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from harness_plugin.core.errors import SecondlookError

if sys.platform != "win32":
    import fcntl

_PARTIAL = ".secondlook-{}.partial"


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[TextIO]:
    """Open a UTF-8 file that takes the place of `path` when the block ends without an error."""
    try:
        if Path(path).exists() and not Path(path).is_file():
            # A pipe or a device must be written to, not replaced.
            with Path(path).open("w", encoding="utf-8", newline="\n") as file:
                yield file
            return
        target = Path(path).resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        _remove_abandoned(target.parent)
        partial = target.with_name(_PARTIAL.format(secrets.token_hex(8)))
        try:
            with partial.open("x", encoding="utf-8", newline="\n") as file:
                with suppress(OSError):  # some network disks have no locks
                    _lock(file)
                if target.exists():
                    partial.chmod(target.stat().st_mode)
                yield file
                file.flush()
                os.fsync(file.fileno())
                if sys.platform == "win32":
                    file.close()  # it cannot move an open file
                partial.replace(target)
        finally:
            with suppress(OSError):
                partial.unlink()
    except OSError as error:
        raise SecondlookError(f"Cannot write {path}: {error.strerror or error}.") from None


def _remove_abandoned(folder: Path) -> None:
    """A run that was killed leaves users' texts in a hidden file, and no lock on it."""
    for partial in folder.glob(_PARTIAL.format("*")):
        with suppress(OSError):
            if partial.stat().st_size:  # an empty one may be about to get its lock
                with partial.open("r+") as file:
                    _lock(file)
                partial.unlink()


def _lock(file: TextIO) -> None:
    """Windows needs none, since it does not remove a file that is open."""
    if sys.platform != "win32":
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
