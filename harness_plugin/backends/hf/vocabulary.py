"""Semantic Softmax's evidence: how near the likeliest tokens are to each label."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import Literal, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor
from torch.nn import functional
from transformers import PreTrainedTokenizerBase

from harness_plugin.backends.hf import loading
from harness_plugin.backends.hf.trie import Ids
from harness_plugin.core.records import Votes

_NEIGHBOUR_QUANTILE = 0.985
_ROWS_AT_ONCE = 8192


@dataclass(frozen=True)
class _Neighbourhood:
    cosines: NDArray[np.float32]
    """(vocabulary, labels)"""
    between: NDArray[np.float32]
    """(labels, labels)"""
    tau: float


class Vocabulary:
    def __init__(self, embeddings: Tensor, tokenizer: PreTrainedTokenizerBase) -> None:
        """`embeddings` is the output head's weight, (vocabulary, width)."""
        self.tokenizer = tokenizer
        self._embeddings = embeddings.detach()
        self._near = lru_cache(maxsize=8)(self._neighbourhood)
        self._spell = cache(tokenizer.decode)
        added = tokenizer.added_tokens_decoder
        self._special = {(index,) for index, token in added.items() if token.special}

    @classmethod
    def load(cls, pretrained: str) -> Self:
        """Only the output embeddings of a model that runs elsewhere."""
        with loading.explained(pretrained, ()):
            model, tokenizer = loading.load(
                pretrained, device="cpu", dtype="bfloat16", tokenizer=None
            )
        return cls(model.get_output_embeddings().weight, tokenizer)

    def votes(
        self,
        labels: tuple[Ids, ...],
        label_probs: ArrayLike,
        tokens: ArrayLike,
        probs: ArrayLike,
        *,
        top_k: int,
        tau: float | Literal["auto"],
    ) -> Votes:
        """The `top_k` voters among the top `tokens` and the labels of several tokens.

        Such a label votes as one token with its whole probability, `label_probs`, which is taken
        out of its first token's. Labels that start alike are thus neither merged nor starved, and
        with labels of one token this is the paper's form exactly.

        With `tau="auto"` every label also votes from outside the top. Otherwise a label that just
        misses it gets nothing, and its rival's confidence jumps to 1. And special tokens get no
        vote: the end of a turn is no synonym, however near a label its embedding lies.
        """
        near = self._near(labels)
        ids, mass = np.asarray(tokens), np.array(probs, dtype=np.float64)
        inside = set(ids.tolist())
        extra = [i for i, label in enumerate(labels) if len(label) > 1 or label[0] not in inside]
        own = np.asarray(label_probs, dtype=np.float64)[extra]
        for index, probability in zip(extra, own, strict=True):
            mass[ids == labels[index][0]] -= probability
        mass = np.concatenate([mass.clip(min=0), own])
        voters = [*((token,) for token in ids.tolist()), *(labels[i] for i in extra)]
        always = set(labels) if tau == "auto" else set()
        ranked = enumerate(np.argsort(-mass, kind="stable").tolist())
        top = [i for rank, i in ranked if rank < top_k or voters[i] in always]
        cosines = np.concatenate([near.cosines[ids], near.between[extra]])
        if tau == "auto":
            cosines[[x in self._special and x not in labels for x in voters]] = 0
        return Votes(
            tokens=[self._spell(voters[i]) for i in top],
            probs=mass[top],
            cosines=cosines[top],
            tau=near.tau if tau == "auto" else tau,
        )

    def _neighbourhood(self, labels: Sequence[Ids]) -> _Neighbourhood:
        directions = functional.normalize(torch.stack([self._embed(ids) for ids in labels]))
        products = torch.cat([rows @ directions.T for rows in self._rows()])
        over_vocabulary = (products / self._lengths).cpu().numpy()
        between = (directions @ directions.T).cpu().numpy()
        return _Neighbourhood(over_vocabulary, between, auto_tau(over_vocabulary, between))

    def _rows(self) -> Iterator[Tensor]:
        """A few at a time, so that no float32 copy of the whole head is ever made."""
        return (rows.float() for rows in self._embeddings.split(_ROWS_AT_ONCE))

    @cached_property
    def _lengths(self) -> Tensor:
        return torch.cat([rows.norm(dim=1, keepdim=True) for rows in self._rows()]).clamp(min=1e-12)

    def _embed(self, label: Ids) -> Tensor:
        """The mean of a label's tokens, each weighted by its letters: a bare space has no say."""
        letters = [len(self._spell((token,)).strip()) or 1e-6 for token in label]
        rows = functional.normalize(self._embeddings[list(label)].float())
        return torch.tensor(letters, dtype=rows.dtype, device=rows.device) @ rows


def auto_tau(cosines: NDArray[np.float32], between: NDArray[np.float32]) -> float:
    """The threshold that gives a typical label 1.5% of the vocabulary as neighbours, raised if
    need be until a typical pair of labels are not neighbours.

    Opposites such as "yes" and "no" are close in any embedding, and must not vote for each other.
    """
    pairs = between[np.triu_indices(len(between), k=1)]
    neighbours = np.quantile(cosines, _NEIGHBOUR_QUANTILE, axis=0).mean()
    return float(np.clip(max(neighbours, np.median(pairs) if len(pairs) else 0), 0, 0.99))
