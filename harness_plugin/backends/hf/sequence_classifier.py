"""A model with a classification head, such as a toxicity or sentiment encoder. It has no prompt."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn

from harness_plugin.backends.hf.classifier_heads import Head
from harness_plugin.backends.hf.encoder import Arrays, Encoder
from harness_plugin.backends.needs import Needs, needed_evidence
from harness_plugin.backends.protocol import Task
from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.label_set import fingerprint
from harness_plugin.core.records import Evidence, Source
from harness_plugin.core.trajectory_features import features

_MLPS = ("output.dense", "ffn", "mlp")
"""Inside a layer of the BERT family, of DistilBERT, and of ModernBERT and decoder-only models."""
_NO_PROMPT = {
    "semantic": "a classifier has no vocabulary to vote with",
    "calidist": "a classifier has no prompt to put a hint in",
}


class SequenceClassifier(Encoder):
    auto_class = "AutoModelForSequenceClassification"

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        config = self._model.config
        if (head := Head.of(config)) is None:
            raise SecondlookError(f"{self._name} is not a sequence classifier.")
        self._head, self._mlps = head, _find_mlps(self._model)
        self._needs = needed_evidence(self._settings)
        # An encoder's head reads the first token. A decoder's, called `score`, reads the last.
        self._reads_last = hasattr(self._model, "score")
        if config.is_encoder_decoder or getattr(config, "summary_type", None) == "last":
            self._reads_last, self._identity["readout"] = True, "last token"
            if not config.is_encoder_decoder:
                self._most_texts = 1  # XLNet's head would read the padding.

    def require(self, needs: Needs) -> None:
        self._needs = needs

    def source_for(self, task: Task) -> Source:
        outputs = self._head.outputs_for(task.label_set)
        asked = fingerprint(repr((outputs, self._head.independent)))
        return Source(model=self._name, prompt=asked, settings=self._identity)

    def classify(self, texts: Sequence[str], task: Task) -> Iterator[tuple[int, Evidence]]:
        outputs = self._head.outputs_for(task.label_set)
        rest = outputs.index(None) if self._head.independent else None
        no_mlps = {"trajectory": "the MLP outputs of this architecture were not found"}
        common = {
            "rest": rest,
            "missing": self._missing(_NO_PROMPT | ({} if self._mlps else no_mlps)),
        }
        for index, arrays, reading in self._read(texts):
            found = {
                "loglikelihoods": self._head.log_probs(arrays["logits"], outputs),
                "hidden": arrays["hidden"] if "hidden" in self._needs else None,
                "features": arrays.get("features"),
            }
            yield index, Evidence.model_validate(vars(reading) | common | found)

    def _forward(self, inputs: Any) -> Arrays:
        lengths = inputs["attention_mask"].sum(dim=1)
        rows = torch.arange(len(lengths), device=lengths.device)
        readout = lengths - 1 if self._reads_last else torch.zeros_like(lengths)
        kept: list[Tensor] = []

        def keep(_module: nn.Module, _inputs: object, output: Any) -> None:
            kept.append((output if isinstance(output, Tensor) else output[0])[rows, readout])

        mlps = self._mlps if "features" in self._needs else []
        with ExitStack() as hooks:
            for module in (*mlps, self._model.base_model):
                hooks.enter_context(module.register_forward_hook(keep))
            arrays = {"logits": self._model(**inputs).logits.cpu().double().numpy()}
        *by_layer, hidden = kept
        arrays["hidden"] = hidden.float().cpu().numpy()
        if by_layer:
            added = torch.stack(by_layer, dim=1).cpu().double()
            arrays["features"] = features((added @ added.mT).numpy())
        return arrays


def _find_mlps(model: nn.Module) -> list[nn.Module]:
    """The module of each layer whose output is what its MLP adds; none for another layout."""
    for stack in (x for x in model.base_model.modules() if isinstance(x, nn.ModuleList)):
        if len(stack) == getattr(model.config, "num_hidden_layers", None):
            layers = [dict(layer.named_modules()) for layer in stack]
            for path in _MLPS:
                if all(path in layer for layer in layers):
                    return [layer[path] for layer in layers]
    return []
