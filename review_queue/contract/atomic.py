"""Writing a file so that it is either whole or as it was, and nothing else is left behind."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from review_queue.errors import QueueError

_PREFIX, _SUFFIX = ".secondlook-", ".writing"
_LOCK, _CONTENT = "lock", "content"


def is_stream(path: Path) -> bool:
    """Whether it is a pipe or a device, which must be written to and not replaced."""
    return path.exists() and not path.is_file()


@contextmanager
def replacing(path: Path, failure: Callable[[str], Exception] = QueueError) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` if the block ends well.

    It lies in a hidden folder of its own, where the caller may keep other files meanwhile. What
    the system refuses is raised as a `failure`.
    """
    try:
        if is_stream(path):
            yield path
            return
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        _remove_leftovers(target.parent)
        with ExitStack() as held:
            folder = held.enter_context(
                tempfile.TemporaryDirectory(_SUFFIX, _PREFIX, target.parent)
            )
            with suppress(OSError, NotImplementedError):  # some network disks have no locks
                held.enter_context(FileLock(Path(folder, _LOCK)))
            partial = Path(folder, _CONTENT, target.name)
            partial.parent.mkdir()
            yield partial
            with partial.open("r+b") as file:
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, partial)
            partial.replace(target)
    except OSError as error:
        raise failure(f"Cannot write {path}: {error.strerror or error}.") from None


def _remove_leftovers(parent: Path) -> None:
    """A killed writer leaves users' texts behind. The system frees its lock, which shows it."""
    for folder in parent.glob(f"{_PREFIX}*{_SUFFIX}"):
        with suppress(OSError, NotImplementedError):  # it is in use, or is another user's
            if (folder / _CONTENT).exists():  # so its writer has taken the lock
                with FileLock(folder / _LOCK, timeout=0):
                    shutil.rmtree(folder / _CONTENT)
                shutil.rmtree(folder)
