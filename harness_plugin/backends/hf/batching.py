"""Cutting work into padded batches."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

T = TypeVar("T")


def batches(
    items: Iterable[T], length: Callable[[T], int], budget: float, most: int | None = None
) -> Iterator[list[T]]:
    """Consecutive runs of at most `most` items whose padded size stays within `budget`."""
    batch: list[T] = []
    longest = 0
    for item in items:
        size = length(item)
        if batch and (max(longest, size) * (len(batch) + 1) > budget or len(batch) == most):
            yield batch
            batch, longest = [], 0
        batch.append(item)
        longest = max(longest, size)
    if batch:
        yield batch


def pad(rows: Sequence[Sequence[int]], device: torch.device) -> Tensor:
    """(rows, longest), filled on the right with 0."""
    padded = np.zeros((len(rows), max(map(len, rows))), dtype=np.int64)
    for target, row in zip(padded, rows, strict=True):
        target[: len(row)] = row
    return torch.from_numpy(padded).to(device)


def present(rows: Sequence[Sequence[int]], device: torch.device) -> Tensor:
    """Where `pad(rows)` holds a real token."""
    lengths = np.array([len(row) for row in rows])
    return torch.from_numpy(np.arange(lengths.max()) < lengths[:, None]).to(device)


def additive(visible: Tensor, dtype: torch.dtype) -> Tensor:
    """A boolean attention mask as the term that is added to the scores."""
    zeros = torch.zeros(visible.shape, dtype=dtype, device=visible.device)
    return zeros.masked_fill_(~visible, -torch.inf)
