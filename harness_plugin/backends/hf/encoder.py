"""What the models without a prompt have in common: they read each text alone, in one pass."""

from abc import abstractmethod
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import torch
import transformers
from torch import nn

from harness_plugin.backends.hf import int8, loading, memory
from harness_plugin.backends.hf.batches import batches
from harness_plugin.backends.hf.kernels import named_attention_kernels
from harness_plugin.backends.hf.planner import documents_per_batch
from harness_plugin.backends.hf.unknown_tokens import UnknownTokens
from harness_plugin.backends.protocol import Backend
from harness_plugin.core.allocator import reuse_freed_memory
from harness_plugin.core.arrays import Floats
from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.records import Evidence
from harness_plugin.core.settings import Settings

_CPU_TOKENS, _ACCELERATOR_TOKENS = 1024, 32768
"""In one batch."""
_CPU_PADDING = 16
"""More costs a CPU as much as another batch. The few texts of a live batch differ by far more."""
_ARGUMENTS = ("batch_size", "max_length")

Arrays = dict[str, Floats]


class Encoder(Backend):
    auto_class: ClassVar[str]
    """The class of transformers that loads it."""
    windows_at_once = 4  # Among more texts, those of a batch differ less in length.

    def __init__(
        self,
        model: nn.Module,
        tokenizer: transformers.PreTrainedTokenizerBase,
        settings: Settings,
        *,
        name: str,
        batch_size: int | str | None = None,
        max_length: int | None = None,
    ) -> None:
        self._model, self._tokenizer, self._name, self._settings = model, tokenizer, name, settings
        longest = _longest(model, tokenizer)
        self._max_length = min(max_length or longest, longest)
        can_pad = tokenizer.pad_token_id is not None and model.config.pad_token_id is not None
        self._most_texts = documents_per_batch(batch_size) if can_pad else 1
        self._unknown = UnknownTokens(tokenizer)
        self._identity: dict[str, str | int | float] = {"weights": loading.weights_digest(model)}
        self.cache_identity = repr((model.dtype, tokenizer.name_or_path, self._max_length))
        if model.device.type == "cpu":
            reuse_freed_memory()

    @classmethod
    def load(
        cls,
        settings: Settings,
        *,
        pretrained: str = "",
        device: str | None = None,
        dtype: str | None = None,
        tokenizer: str | None = None,
        **arguments: Any,
    ) -> Self:
        if not (name := str(pretrained)):
            raise SecondlookError("Name the model as the argument pretrained=NAME.")
        ours = {x: arguments.pop(x) for x in _ARGUMENTS if x in arguments}
        with loading.explained(name, {*_ARGUMENTS, *Settings.model_fields}):
            loaded = loading.load(
                name,
                device=loading.choose_device(device),
                dtype=dtype,
                tokenizer=tokenizer,
                kind=getattr(transformers, cls.auto_class),
                **arguments,
            )
        encoder = cls(*loaded, settings, name=name, **ours)
        if dtype == loading.INT8:
            int8.quantise(encoder._model, name, encoder._states)
            encoder._identity["dtype"] = dtype
        return encoder

    @abstractmethod
    def _forward(self, inputs: Any) -> Arrays:
        """Each array has a row for each text of the padded batch. One of them is "hidden"."""

    def _read(self, texts: Sequence[str]) -> Iterator[tuple[int, Arrays, Evidence]]:
        """Each text's index, its rows of `_forward`, and how well the model could read it."""
        if not texts:
            return
        named = [self._unknown.with_emoji_named(text) for text in texts]
        # One token past the limit shows that a text does not fit.
        sizes = [len(ids) for ids in self._encode(named, self._max_length + 1)["input_ids"]]
        order = sorted(range(len(texts)), key=lambda index: -sizes[index])
        on_cpu = self._model.device.type == "cpu"
        budget, padding = (_CPU_TOKENS, _CPU_PADDING) if on_cpu else (_ACCELERATOR_TOKENS, np.inf)
        runs = batches(order, sizes.__getitem__, budget, self._most_texts, padding=padding)
        waiting = deque(runs)
        while waiting:
            batch = waiting.popleft()
            try:
                arrays = self._run([named[index] for index in batch])
            except (RuntimeError, MemoryError) as error:
                if not memory.is_exhausted(error):
                    raise
                if len(batch) == 1:
                    raise memory.one_text_is_too_much() from None
                waiting.extendleft([batch[len(batch) // 2 :], batch[: len(batch) // 2]])
                continue
            for row, index in enumerate(batch):
                reading = Evidence(
                    shortened=sizes[index] > self._max_length or None,
                    unreadable=self._unknown.why_unreadable(named[index]),
                )
                yield index, {name: values[row] for name, values in arrays.items()}, reading

    def _states(self, texts: Sequence[str]) -> Floats:
        rows = {index: arrays["hidden"] for index, arrays, _ in self._read(texts)}
        return np.array([rows[index] for index in range(len(texts))])

    def _run(self, texts: list[str]) -> Arrays:
        inputs = self._encode(
            texts,
            self._max_length,
            padding=len(texts) > 1,
            padding_side="right",
            return_attention_mask=True,
            return_tensors="pt",
        )
        with torch.no_grad(), named_attention_kernels():
            arrays = self._forward(inputs.to(self._model.device))
        if any(np.isnan(values).any() for values in arrays.values()):
            raise SecondlookError("The model's output is not a number. Try dtype=float32.")
        return arrays

    def _encode(self, texts: list[str], length: int, **options: Any) -> Any:
        return self._tokenizer(
            texts, truncation=True, max_length=length, split_special_tokens=True, **options
        )

    def _missing(self, reasons: dict[str, str]) -> dict[str, str] | None:
        return {name: why for name, why in reasons.items() if self._settings.wants(name)} or None


def _longest(model: nn.Module, tokenizer: transformers.PreTrainedTokenizerBase) -> int:
    """The RoBERTa family numbers its positions from after the padding token's."""
    positions = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
    padding = getattr(positions, "padding_idx", None)
    unused = 0 if padding is None else padding + 1
    return min(loading.context_length(model, tokenizer) - unused, tokenizer.model_max_length)
