"""Tells glibc's allocator, where there is one, and Python's collector when to free memory."""

import ctypes
import gc
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_LIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # from malloc.h
_OBJECTS_PER_COLLECTION = 20_000
"""About what a batch's evidence adds, none of which is garbage. Python's default is 700."""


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
def collecting_less() -> Iterator[None]:
    """Have Python's garbage collector run rarely, and look only at what is made from now on. With
    torch and lm-eval loaded, each walk through everything stops the process for half a second."""
    thresholds = gc.get_threshold()
    gc.freeze()
    gc.set_threshold(_OBJECTS_PER_COLLECTION, *thresholds[1:])
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
        gc.unfreeze()
