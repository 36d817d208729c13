"""A model that only turns a text into numbers, such as all-MiniLM-L6-v2. `fused` learns the labels.

Until it has, the answer is a guess: the label whose name and description are nearest to the text.
That is good enough to put the texts in order, and is never accepted.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from harness_plugin.backends.hf.encoder import Arrays, Encoder
from harness_plugin.backends.protocol import Task
from harness_plugin.core.arrays import Floats
from harness_plugin.core.label_set import LabelSet, fingerprint
from harness_plugin.core.records import Evidence, Source

_LOG_ODDS_PER_COSINE = 10
_E5 = re.compile(r"(^|[/_-])e5-", re.IGNORECASE)
"""The e5 models were trained with a prefix before every text, and their files do not say so."""
_NOT_APPLYING = dict.fromkeys(
    ("semantic", "calidist", "trajectory"), "a sentence encoder has no answer of its own"
)


class SentenceEncoder(Encoder):
    auto_class = "AutoModel"

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._prefix = "query: " if _E5.search(self._name) else ""
        self._anchors = lru_cache(maxsize=8)(self._embed)

    def source_for(self, task: Task) -> Source:
        asked = fingerprint(*_described(task.label_set), repr(_rest(task.label_set)))
        return Source(model=self._name, prompt=asked, settings=self._identity)

    def classify(self, texts: Sequence[str], task: Task) -> Iterator[tuple[int, Evidence]]:
        anchors = self._anchors(_described(task.label_set))
        common = {"rest": _rest(task.label_set), "missing": self._missing(_NOT_APPLYING)}
        for index, arrays, reading in self._read([self._prefix + text for text in texts]):
            nearness = _LOG_ODDS_PER_COSINE * anchors @ arrays["embedding"]
            found = {"loglikelihoods": nearness, "hidden": arrays["hidden"], "guess": True}
            yield index, Evidence.model_validate(vars(reading) | common | found)

    def _embed(self, texts: tuple[str, ...]) -> Floats:
        """One at a time, so that no padding enters."""
        return np.array([self._run([self._prefix + text])["embedding"][0] for text in texts])

    def _forward(self, inputs: Any) -> Arrays:
        """The usual embedding, the last layer's mean, is about a text's topic. One rude word hardly
        moves it, but shows in the maximum over the tokens, and in the middle layer."""
        layers = self._model(**inputs, output_hidden_states=True).hidden_states
        present = inputs["attention_mask"].bool()[..., None]
        pooled = []
        for states in (layers[-1].float(), layers[len(layers) // 2].float()):
            pooled.append((states * present).sum(dim=1) / present.sum(dim=1).clamp(min=1))
            pooled.append(states.masked_fill(~present, -1e4).amax(dim=1))
        return {
            "embedding": functional.normalize(pooled[0]).cpu().numpy(),
            "hidden": torch.cat(pooled, dim=1).cpu().numpy(),
        }


def _described(label_set: LabelSet) -> tuple[str, ...]:
    return tuple(
        ", ".join([label.name, *label.synonyms, *filter(None, [label.description])])
        for label in label_set.labels
    )


def _rest(label_set: LabelSet) -> int | None:
    """Beside a harmless label, labels that may come together are learned one by one."""
    together = label_set.multi_label or label_set.has_questions
    return label_set.names.index(label_set.harmless) if together and label_set.harmless else None
