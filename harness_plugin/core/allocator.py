"""Tells glibc's allocator when to keep freed memory and when to return it. Elsewhere, nothing."""

import ctypes
import gc
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_LIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # from malloc.h


def reuse_freed_memory() -> None:
    """By default large freed blocks go back to the system, so that every layer of a model on the
    CPU would fault its activations' pages in again."""
    if _LIBC:
        _LIBC.mallopt(_MMAP_THRESHOLD, 32 << 20)
        _LIBC.mallopt(_TRIM_THRESHOLD, 256 << 20)


def release_freed_memory() -> None:
    """Small records that stay split the blocks that large arrays freed. The pieces are too small
    to use again, and would add up over a run."""
    if _LIBC:
        _LIBC.malloc_trim(0)


@contextmanager
def sparing_old_objects() -> Iterator[None]:
    """Keep Python's garbage collector to what is made from now on. With torch and lm-eval loaded,
    each of its walks through everything stops the process, and so a GPU, for half a second."""
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()
