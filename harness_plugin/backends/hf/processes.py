"""The processes that `accelerate launch` or `torchrun` started, across all nodes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import click

from harness_plugin.core.errors import SecondlookError

T = TypeVar("T")

_SIZE_VARIABLES = ("WORLD_SIZE", "PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE")


def world_size() -> int:
    """How many processes there are. A single one never imports torch."""
    return max(int(os.environ.get(name) or 1) for name in _SIZE_VARIABLES)


def rank() -> int:
    """This process's global rank. Rank 0 is the only one that writes files and the queue."""
    return _state().process_index if world_size() > 1 else 0


def device() -> str | None:
    """The device that the launcher gave this process, if there was a launcher."""
    return str(_state().device) if world_size() > 1 else None


def gather(value: T) -> list[T]:
    """Every process's value, in rank order, on every process. All of them must call it."""
    if world_size() == 1:
        return [value]
    from torch import distributed

    values: list[Any] = [None] * _state().num_processes
    distributed.all_gather_object(values, value)
    return values


@contextmanager
def together() -> Iterator[None]:
    """A step that every process takes. If it fails in one, it fails in all, and none waits."""
    failure = None
    try:
        yield
    except click.ClickException as error:
        failure = error.format_message()
    for message in gather(failure):
        if message is not None:
            raise SecondlookError(message)


def _state() -> Any:
    import torch
    from accelerate import PartialState

    # One process may wait for another's whole share of a run.
    return PartialState(cpu=not torch.accelerator.is_available(), timeout=timedelta(weeks=1))
