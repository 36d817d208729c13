"""Writing a file so that it is either whole or absent, and nothing else is left behind."""

import glob
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from review_queue.errors import QueueError

_PREFIX, _SUFFIX = ".secondlook-", ".writing"
_LOCK, _CONTENT = "lock", "content"


def is_stream(path: Path) -> bool:
    """Whether it is a pipe or a device, which must be written to and not replaced."""
    return path.exists() and not path.is_file()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` if the block ends well.

    It lies in a hidden folder of its own, where the caller may keep other files meanwhile.
    """
    try:
        if is_stream(path):
            yield path
            return
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        _remove_leftovers(target)
        with (
            tempfile.TemporaryDirectory(_SUFFIX, _PREFIX, target.parent) as folder,
            FileLock(Path(folder, _LOCK)),
        ):
            partial = Path(folder, _CONTENT, target.name)
            partial.parent.mkdir()
            yield partial
            with partial.open("r+b") as file:
                os.fsync(file.fileno())
            partial.replace(target)
    except OSError as error:
        raise QueueError(f"Cannot write {path}: {error.strerror}.") from None


def _remove_leftovers(target: Path) -> None:
    """A killed writer leaves users' texts behind. The system frees its lock, which shows it."""
    for folder in target.parent.glob(f"{_PREFIX}*{_SUFFIX}"):
        with suppress(OSError):  # it is in use, or is another user's
            if (folder / _CONTENT).exists():  # so its writer has taken the lock
                with FileLock(folder / _LOCK, timeout=0):
                    shutil.rmtree(folder / _CONTENT)
                shutil.rmtree(folder)
    # Release 0.1 wrote to a file beside the target, and named it after the process.
    for partial in target.parent.glob(f".{glob.escape(target.name)}.[0-9]*.partial"):
        with suppress(OSError):
            partial.unlink()
