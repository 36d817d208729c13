"""`dtype=int8`: a model's linear layers as oneDNN's integer products, on an x86 processor.

PyTorch ships oneDNN. Its own `quantize_dynamic` is deprecated and has one scale for a whole batch,
so a text's answer would depend on its neighbours. Its successor, torchao, is slower than float32
on AVX2 unless the model is compiled. Here each token has its own scale.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from scipy.linalg import hadamard
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from harness_plugin.backends.hf.loading import is_ordinary
from harness_plugin.core.arrays import Floats
from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.label_set import Label, LabelSet
from review_queue.wording import percent

# Without VNNI, a processor adds two products in 16 bits, so the weights must do with 7.
_WEIGHT_STEPS, _INPUT_STEPS, _ZERO = 63, 127, 128
_BLOCK = 64
_NARROWEST = 64
"""A layer with fewer outputs is a head. It costs nothing, and its rounding would show."""
_KEPT = ("EncDecAttention.k", "EncDecAttention.v")
"""The T5 runner reads these weights, and so spares most of their work."""
_MOST_NOISE = 0.3
"""Noise of this size, beside the differences between texts, takes about .01 from an AUC of .88."""
SAMPLE_TASK = LabelSet(
    name="sample", labels=(Label(name="No"), Label(name="Yes")), template="{text}\nRude?\nAnswer:"
)
"""How a language model is asked about the samples."""
_SAMPLES = (
    "Thank you, that helped a lot.",
    "Only a fool would believe this!",
    "Visit our shop for cheap watches.",
    "When does the next train leave?",
    "The council should have asked first.",
    "I will find you, so watch out.",
)


def quantise(model: nn.Module, name: str, states: Callable[[Sequence[str]], Floats]) -> None:
    """Change `model` in place, or refuse it where rounding would drown what it says.

    `states` runs the model, and gives a row of numbers for each text.
    """
    exact = states(_SAMPLES).astype(np.float64)
    head = model.get_output_embeddings()  # Semantic Softmax reads its weights.
    for path, layer in model.named_modules():
        linear = type(layer) in (nn.Linear, Conv1D) and is_ordinary(layer.weight)
        if linear and layer is not head and not path.endswith(_KEPT):
            _quantise_layer(layer, in_language_model=head is not None)
    spread = np.linalg.norm(exact - exact.mean(axis=0))
    noise = float(np.linalg.norm(states(_SAMPLES) - exact) / spread)
    if not noise <= _MOST_NOISE:
        raise SecondlookError(
            f"{name} is not accurate in int8: rounding changes its output by {percent(noise)} of "
            f"the difference between two texts, and {percent(_MOST_NOISE)} is allowed. Leave the "
            "dtype out."
        )


@torch.no_grad()
def _quantise_layer(layer: nn.Module, *, in_language_model: bool) -> None:
    """The layer stays the same object, since hooks are known by it."""
    weight = layer.weight.T if type(layer) is Conv1D else layer.weight
    outputs, inputs = weight.shape
    if outputs >= _NARROWEST:
        rotates = in_language_model and inputs > 1.5 * outputs and inputs % _BLOCK == 0
        vars(layer)["forward"] = _Product(weight, layer.bias, rotates=rotates)
        layer.weight = nn.Parameter(torch.empty(0, dtype=torch.int8), requires_grad=False)


class _Product:
    """inputs @ weightᵀ + bias.

    In a language model, the inputs of an MLP's last layer have a few huge values, beside which the
    others would round to 0. A rotation spreads those values, and the weights are rotated alike.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None, *, rotates: bool) -> None:
        self._rotation = None
        if rotates:
            self._rotation = torch.tensor(hadamard(_BLOCK) / _BLOCK**0.5, dtype=torch.float32)
        weight = self._rotated(weight)
        self._scales = _scales(weight, _WEIGHT_STEPS).flatten()
        rounded = (weight / self._scales[:, None]).round().to(torch.int8).contiguous()
        self._packed = torch.ops.onednn.qlinear_prepack(rounded, None)
        self._zeros = torch.zeros(len(weight), dtype=torch.int64)
        self._bias = None if bias is None else bias.detach()

    def __call__(self, inputs: Tensor) -> Tensor:
        rows = self._rotated(inputs.detach().float().reshape(-1, inputs.shape[-1]))
        shape = *inputs.shape[:-1], len(self._scales)
        if not len(rows):
            return inputs.new_zeros(shape)
        scales = _scales(rows, _INPUT_STEPS)
        # A cast rounds down. It is three times as fast by way of int16.
        steps = (rows * scales.reciprocal()).add_(_ZERO + 0.5)
        rounded = steps.to(torch.int16).to(torch.uint8).contiguous()
        result = torch.ops.onednn.qlinear_pointwise(
            *(rounded, 1.0, _ZERO, self._packed, self._scales, self._zeros),
            *(None, 1.0, 0, torch.float32, "none", [], ""),  # no bias, float32 out, nothing fused
        )
        if self._bias is None:
            return result.mul_(scales).view(shape)
        return torch.addcmul(self._bias, result, scales, out=result).view(shape)

    def _rotated(self, rows: Tensor) -> Tensor:
        if self._rotation is None:
            return rows
        return (rows.reshape(-1, _BLOCK) @ self._rotation).view(rows.shape)


def _scales(rows: Tensor, steps: int) -> Tensor:
    """(rows, 1): what one step stands for."""
    largest = torch.maximum(rows.amax(dim=1, keepdim=True), -rows.amin(dim=1, keepdim=True))
    return largest.clamp_(min=1e-20).div_(steps)
