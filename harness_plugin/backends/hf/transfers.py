"""Copies between the host and the model's device, which leave the host free while a GPU works."""

from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn


def input_device(model: nn.Module) -> torch.device:
    """Where the model's input goes. An offloaded model's weights are on no device until used."""
    if model.device.type != "meta":
        return model.device
    hook = getattr(model.get_input_embeddings(), "_hf_hook", None)
    return torch.device(getattr(hook, "execution_device", "meta"))


def upload(values: ArrayLike, device: torch.device) -> Tensor:
    """A copy from ordinary memory would wait until a GPU had finished all its earlier work."""
    tensor = torch.from_numpy(np.ascontiguousarray(values))
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


class Download:
    """Tensors on their way to the host."""

    def __init__(self, tensors: dict[str, Tensor], device: torch.device) -> None:
        queued = device.type == "cuda"
        self._tensors = {
            name: tensor.to(device).to("cpu", non_blocking=queued)
            for name, tensor in tensors.items()
        }
        self._arrived = torch.cuda.current_stream(device).record_event() if queued else None

    def wait(self) -> dict[str, NDArray[Any]]:
        """The arrays are copies, because records must not hold on to page-locked memory."""
        if self._arrived is not None:
            self._arrived.synchronize()
        return {name: tensor.numpy().copy() for name, tensor in self._tensors.items()}
