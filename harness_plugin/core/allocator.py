"""Tells glibc's allocator, where there is one, when to free memory."""

import ctypes
import platform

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
