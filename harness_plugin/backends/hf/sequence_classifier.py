"""A model with a classification head, such as a toxicity or sentiment encoder. It has no prompt."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Any, Self

import numpy as np
import torch
import transformers
from torch import Tensor, nn

from harness_plugin.backends.hf import loading
from harness_plugin.backends.hf.batching import batches
from harness_plugin.backends.hf.classifier_heads import Head
from harness_plugin.backends.hf.planning import documents_per_batch
from harness_plugin.backends.hf.unknown_tokens import UnknownTokens
from harness_plugin.backends.needs import Needs, needed_evidence
from harness_plugin.backends.protocol import Backend, Task
from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.label_set import fingerprint
from harness_plugin.core.records import Evidence, Source
from harness_plugin.core.settings import Settings
from harness_plugin.core.trajectory_features import features

_CPU_TOKENS, _ACCELERATOR_TOKENS = 2048, 32768
"""In one batch."""
_MLPS = ("output.dense", "ffn", "mlp")
"""Inside a layer of the BERT family, of DistilBERT, and of ModernBERT and decoder-only models."""
_NO_PROMPT = {
    "semantic": "a classifier has no vocabulary to vote with",
    "calidist": "a classifier has no prompt to put a hint in",
}


class SequenceClassifier(Backend):
    def __init__(
        self,
        model: nn.Module,
        tokenizer: transformers.PreTrainedTokenizerBase,
        head: Head,
        settings: Settings,
        *,
        name: str,
        batch_size: int | str | None = None,
        max_length: int | None = None,
    ) -> None:
        self._model, self._tokenizer, self._head, self._name = model, tokenizer, head, name
        self._settings, self._needs = settings, needed_evidence(settings)
        # RoBERTa has two positions more than its tokenizer allows, and cannot use them.
        longest = min(loading.context_length(model, tokenizer), tokenizer.model_max_length)
        self._max_length = min(max_length or longest, longest)
        can_pad = tokenizer.pad_token_id is not None and model.config.pad_token_id is not None
        self._most_texts = documents_per_batch(batch_size) if can_pad else 1
        self._unknown, self._mlps = UnknownTokens(tokenizer), _find_mlps(model)
        self._weights = loading.weights_digest(model)
        self.cache_identity = repr((model.dtype, tokenizer.name_or_path, self._max_length))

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
        name = str(pretrained)
        ours = {x: arguments.pop(x) for x in ("batch_size", "max_length") if x in arguments}
        if not name or (head := Head.of(name, arguments)) is None:
            raise SecondlookError("Name a sequence classifier as the argument pretrained=NAME.")
        with loading.explained(name, {"batch_size", "max_length", *Settings.model_fields}):
            loaded = loading.load(
                name,
                device=loading.choose_device(device),
                dtype=dtype,
                tokenizer=tokenizer,
                kind=transformers.AutoModelForSequenceClassification,
                **arguments,
            )
        return cls(*loaded, head, settings, name=name, **ours)

    def require(self, needs: Needs) -> None:
        self._needs = needs

    def source_for(self, task: Task) -> Source:
        outputs = self._head.outputs_for(task.label_set)
        asked = fingerprint(repr((outputs, self._head.independent)))
        return Source(model=self._name, prompt=asked, settings={"weights": self._weights})

    def classify(self, texts: Sequence[str], task: Task) -> Iterator[tuple[int, Evidence]]:
        if not texts:
            return
        outputs = self._head.outputs_for(task.label_set)
        named = [self._unknown.with_emoji_named(text) for text in texts]
        # One token past the limit shows that a text does not fit.
        sizes = [len(ids) for ids in self._encode(named, self._max_length + 1)["input_ids"]]
        order = sorted(range(len(texts)), key=lambda index: -sizes[index])
        budget = _CPU_TOKENS if self._model.device.type == "cpu" else _ACCELERATOR_TOKENS
        for batch in batches(order, sizes.__getitem__, budget, self._most_texts):
            arrays = self._run([named[index] for index in batch])
            arrays["loglikelihoods"] = self._head.log_probs(arrays.pop("logits"), outputs)
            for row, index in enumerate(batch):
                evidence = Evidence(
                    **{name: values[row] for name, values in arrays.items()},
                    shortened=sizes[index] > self._max_length or None,
                    unreadable=self._unknown.why_unreadable(named[index]),
                    missing=self._missing(),
                )
                yield index, evidence

    def _encode(self, texts: list[str], length: int, **options: Any) -> Any:
        return self._tokenizer(
            texts, truncation=True, max_length=length, split_special_tokens=True, **options
        )

    def _run(self, texts: list[str]) -> dict[str, Any]:
        """The logits, and the arrays of `Evidence` that are needed, with a row for each text."""
        inputs = self._encode(
            texts,
            self._max_length,
            padding=len(texts) > 1,
            padding_side="right",
            return_attention_mask=True,
            return_tensors="pt",
        ).to(self._model.device)
        # An encoder's head reads the first token, and a decoder's head, called `score`, the last.
        lengths = inputs["attention_mask"].sum(dim=1)
        rows = torch.arange(len(texts), device=lengths.device)
        readout = lengths - 1 if hasattr(self._model, "score") else torch.zeros_like(lengths)
        kept: list[Tensor] = []

        def keep(_module: nn.Module, _inputs: object, output: Any) -> None:
            kept.append((output if isinstance(output, Tensor) else output[0])[rows, readout])

        mlps = self._mlps if "features" in self._needs else []
        with torch.no_grad(), ExitStack() as hooks:
            for module in (*mlps, self._model.base_model):
                hooks.enter_context(module.register_forward_hook(keep))
            arrays = {"logits": self._model(**inputs).logits.cpu().double().numpy()}
        if np.isnan(arrays["logits"]).any():
            raise SecondlookError("The model's output is not a number. Try dtype=float32.")
        *by_layer, hidden = kept
        if "hidden" in self._needs:
            arrays["hidden"] = hidden.float().cpu().numpy()
        if by_layer:
            added = torch.stack(by_layer, dim=1).cpu().double()
            arrays["features"] = features((added @ added.mT).numpy())
        return arrays

    def _missing(self) -> dict[str, str] | None:
        reasons = dict(_NO_PROMPT)
        if not self._mlps:
            reasons["trajectory"] = "the MLP outputs of this architecture were not found"
        return {name: why for name, why in reasons.items() if self._settings.wants(name)} or None


def _find_mlps(model: nn.Module) -> list[nn.Module]:
    """The module of each layer whose output is what its MLP adds; none for another layout."""
    for stack in (x for x in model.base_model.modules() if isinstance(x, nn.ModuleList)):
        if len(stack) == getattr(model.config, "num_hidden_layers", None):
            layers = [dict(layer.named_modules()) for layer in stack]
            for path in _MLPS:
                if all(path in layer for layer in layers):
                    return [layer[path] for layer in layers]
    return []
