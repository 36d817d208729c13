"""A device's memory: how much there is to spare, and what to say when it runs out."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from harness_plugin.core.errors import SecondlookError

_SPARE_ELSEWHERE = 1 << 30
# Only CUDA's allocator has an exception of its own.
_EXHAUSTED = ("out of memory", "can't allocate memory", "_ALLOC_FAILED", "Invalid buffer size")


def is_exhausted(error: BaseException) -> bool:
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or (
        isinstance(error, RuntimeError) and any(words in str(error) for words in _EXHAUSTED)
    )


def spare(device: torch.device) -> int:
    """How many bytes may be held for later, and still leave the batches ample room."""
    return torch.cuda.mem_get_info(device)[0] // 4 if device.type == "cuda" else _SPARE_ELSEWHERE


@contextmanager
def for_model(name: object) -> Iterator[None]:
    """Around the loading of a model, and its first small run."""
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if not is_exhausted(error):
            raise
        raise SecondlookError(
            f"The model {name} does not fit the device's memory. Use a smaller dtype or a smaller "
            "model, or in place of a GPU the model argument device=cpu."
        ) from None


def one_text_is_too_much() -> SecondlookError:
    return SecondlookError(
        "One document does not fit the device's memory. Lower max_length or distractors, use a "
        "smaller dtype, or in place of a GPU the model argument device=cpu."
    )
