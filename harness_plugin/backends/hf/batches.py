"""Cutting work into padded batches."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from harness_plugin.backends.hf.transfers import upload
from harness_plugin.core.arrays import Bools, Ints

T = TypeVar("T")
TokenIds = Sequence[int] | Ints


def batches(
    items: Iterable[T],
    length: Callable[[T], int],
    budget: float,
    most: int | None = None,
    *,
    padding: float = np.inf,
) -> Iterator[list[T]]:
    """Consecutive runs of at most `most` items whose padded size stays within `budget`. An item
    that would need more than `padding` starts a run."""
    batch: list[T] = []
    longest = 0
    for item in items:
        size = length(item)
        is_full = max(longest, size) * (len(batch) + 1) > budget or len(batch) == most
        if batch and (is_full or longest - size > padding):
            yield batch
            batch, longest = [], 0
        batch.append(item)
        longest = max(longest, size)
    if batch:
        yield batch


def padded(rows: Sequence[TokenIds]) -> Ints:
    """(rows, longest), filled on the right with 0."""
    filled = _filled(rows)
    table = np.zeros(filled.shape, dtype=np.int64)
    table[filled] = np.fromiter(chain.from_iterable(rows), np.int64)
    return table


def pad(rows: Sequence[TokenIds], device: torch.device) -> Tensor:
    """`padded(rows)` on a device."""
    return upload(padded(rows), device)


def present(rows: Sequence[TokenIds], device: torch.device) -> Tensor:
    """Where `pad(rows)` holds a real token."""
    return upload(_filled(rows), device)


def _filled(rows: Sequence[TokenIds]) -> Bools:
    lengths = np.fromiter(map(len, rows), np.int64)
    return np.arange(lengths.max()) < lengths[:, None]


def starts(sizes: Ints) -> Ints:
    """Where each of consecutive runs with these sizes begins."""
    return sizes.cumsum() - sizes


def runs(sizes: Ints) -> tuple[Ints, Ints]:
    """For each element of consecutive runs with these sizes, its run and its place in the run."""
    run = np.arange(len(sizes)).repeat(sizes)
    return run, np.arange(len(run)) - starts(sizes)[run]


def additive(visible: Tensor, dtype: torch.dtype) -> Tensor:
    """A boolean attention mask as the term that is added to the scores."""
    zeros = torch.zeros(visible.shape, dtype=dtype, device=visible.device)
    return zeros.masked_fill_(~visible, -torch.inf)
