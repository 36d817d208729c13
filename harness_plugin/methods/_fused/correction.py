"""The first stage of `fused`: a correction of the label log-likelihoods.

score(l) = Σ_k weight_k · signal_k(l) + bias_l + hidden · head_l + n-grams · text_l
"""

from collections.abc import Callable
from typing import Literal, Self

import numpy as np
from pydantic import model_validator
from scipy.special import log_softmax

from harness_plugin.core.arrays import Floats
from harness_plugin.core.batch import Batch, by_document
from harness_plugin.core.packed_arrays import Single
from harness_plugin.methods import Parameters
from harness_plugin.methods._fused.ngrams import TextHead
from harness_plugin.methods._shared.base import check_shape
from harness_plugin.methods.semantic import Semantic

Signal = Literal["loglikelihood", "semantic", "per_character"]

# Log-probabilities below this are squeezed, so that one of them cannot decide a weight.
_FLOOR = -30


class Correction(Parameters):
    weights: dict[Signal, float]
    bias: list[float] | None = None
    head: Single | None = None
    """(hidden width, labels)."""
    text: TextHead | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        heads = (self.head, self.text.weights if self.text else None)
        if any(x is not None and x.shape[1:] != (len(self.bias or ()),) for x in heads):
            raise ValueError("its head and bias do not fit together")
        return self

    def scores(self, batch: Batch) -> Floats:
        """(documents, width); −inf where a label is not offered."""
        scores = np.where(batch.offered, np.array(self.bias or 0.0), -np.inf)
        for name, weight in self.weights.items():
            scores += weight * signal(name, batch)
        if self.head is not None:
            hidden = batch.stack("hidden")
            check_shape("hidden states", hidden.shape[1], len(self.head))
            scores += hidden @ self.head.astype(np.float64)
        if self.text is not None:
            scores += self.text.scores(batch)
        return scores


def signal(name: Signal, batch: Batch) -> Floats:
    """(documents, width). The far tail is squeezed, never cut, so that order is kept."""
    values = np.where(batch.offered, _SIGNALS[name](batch), 0)
    return np.maximum(values, _FLOOR) - np.log1p(np.maximum(_FLOOR - values, 0))


@by_document
def semantic_probs(batch: Batch) -> Floats:
    return np.asarray(Semantic().answer(batch).probs)


@by_document
def _per_character(batch: Batch) -> Floats:
    """Long choices are unlikely because they are long."""
    rows = (
        0 if x.loglikelihoods is None else x.loglikelihoods / np.maximum([*map(len, p.labels)], 1)
        for p, x in zip(batch.documents, batch.evidence, strict=True)
    )
    return 10 * log_softmax(batch.spread(rows, fill=-np.inf), axis=1)


_SIGNALS: dict[Signal, Callable[[Batch], Floats]] = {
    "loglikelihood": lambda batch: batch.log_probs,
    "semantic": lambda batch: np.log(semantic_probs(batch) + 1e-3),
    "per_character": _per_character,
}
