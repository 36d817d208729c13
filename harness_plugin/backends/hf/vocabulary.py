"""Semantic Softmax's evidence: how near the likeliest tokens are to each label."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from itertools import pairwise
from typing import Literal, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor
from torch.nn import functional
from transformers import PreTrainedTokenizerBase

from harness_plugin.backends.hf import loading
from harness_plugin.backends.hf.trie import Ids
from harness_plugin.core.arrays import Bools, Floats, Ints
from harness_plugin.core.records import Votes

_NEIGHBOUR_QUANTILE = 0.985
_ROWS_AT_ONCE = 8192
_NO_VOTES = Votes(tokens=[], probs=np.empty(0), cosines=np.empty(0), tau=0)
"""Votes are rounded for a whole batch and put into a copy of this, which saves validating each."""


@dataclass(frozen=True)
class _Voters:
    """The vocabulary's tokens, and after them the labels."""

    cosines: NDArray[np.float16]
    """(voters, labels)"""
    is_label: Bools
    spell: Callable[[int], str]
    tau: float


class Vocabulary:
    def __init__(self, embeddings: Tensor, tokenizer: PreTrainedTokenizerBase) -> None:
        """`embeddings` is the output head's weight, (vocabulary, width)."""
        self.tokenizer = tokenizer
        self._embeddings = embeddings.detach()
        self._voters = lru_cache(maxsize=8)(self._find_voters)
        self._spell = cache(tokenizer.decode)
        added = tokenizer.added_tokens_decoder
        self._special = [i for i, token in added.items() if token.special and i < len(embeddings)]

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
        """`batch_votes` for one document."""
        rows = (np.asarray(values)[None] for values in (label_probs, tokens, probs))
        return self.batch_votes(labels, *rows, top_k=top_k, tau=tau)[0]

    def batch_votes(
        self,
        labels: tuple[Ids, ...],
        label_probs: Floats,
        tokens: Ints,
        probs: Floats,
        *,
        top_k: int,
        tau: float | Literal["auto"],
    ) -> list[Votes]:
        """For each row, the `top_k` voters among the top `tokens` and the labels of several tokens.

        Such a label votes as one token with its whole probability, `label_probs`, which is taken
        out of its first token's. Labels that start alike are thus neither merged nor starved, and
        with labels of one token this is the paper's form exactly.

        With `tau="auto"` every label also votes from outside the top. Otherwise a label that just
        misses it gets nothing, and its rival's confidence jumps to 1. And special tokens get no
        vote: the end of a turn is no synonym, however near a label its embedding lies.
        """
        voters = self._voters(labels, tau)
        several = np.array([len(label) > 1 for label in labels])
        begins = tokens[:, None, :] == np.array([label[0] for label in labels])[:, None]
        taken = (begins[:, several] * label_probs[:, several, None]).sum(axis=1)
        # A label of one token that is among the top tokens has its vote already.
        own = np.where(several | ~begins.any(axis=2), label_probs, -np.inf)
        mass = np.hstack([(probs - taken).clip(min=0), own])
        as_voters = np.broadcast_to(len(self._embeddings) + np.arange(len(labels)), own.shape)

        ranked = np.arange(len(mass))[:, None], np.argsort(-mass, kind="stable")
        mass, who = mass[ranked], np.hstack([tokens, as_voters])[ranked]
        always = voters.is_label[who] if tau == "auto" else False
        voting = (mass >= 0) & ((np.arange(mass.shape[1]) < top_k) | always)
        shares, who = mass[voting].astype(np.float32), who[voting]
        cosines, words = voters.cosines.take(who, axis=0), list(map(voters.spell, who.tolist()))
        return [
            _NO_VOTES.model_copy(
                update={
                    "tokens": words[start:end],
                    "probs": shares[start:end],
                    "cosines": cosines[start:end],
                    "tau": voters.tau,
                }
            )
            for start, end in pairwise([0, *voting.sum(axis=1).cumsum().tolist()])
        ]

    def _find_voters(self, labels: Sequence[Ids], tau: float | Literal["auto"]) -> _Voters:
        size = len(self._embeddings)
        with torch.autocast(self._embeddings.device.type, enabled=False):
            directions = functional.normalize(torch.stack([self._embed(ids) for ids in labels]))
            products = torch.cat([rows @ directions.T for rows in self._rows()])
            table = torch.cat([products / self._lengths, directions @ directions.T])
        is_label = np.arange(len(table)) >= size
        is_label[[label[0] for label in labels if len(label) == 1]] = True
        cosines = table.half().cpu().numpy()
        if tau == "auto":
            cosines[[token for token in self._special if not is_label[token]]] = 0
            tau = auto_tau(table[:size], table[size:])

        @cache
        def spell(voter: int) -> str:
            return self._spell((voter,) if voter < size else labels[voter - size])

        return _Voters(cosines, is_label, spell, float(tau))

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


def auto_tau(cosines: Tensor, between: Tensor) -> float:
    """The threshold that gives a typical label 1.5% of the vocabulary as neighbours, raised if
    need be until a typical pair of labels are not neighbours.

    Opposites such as "yes" and "no" are close in any embedding, and must not vote for each other.
    """
    pairs = between.cpu().numpy()[np.triu_indices(len(between), k=1)]
    # A quantile that interpolates as numpy's does, from only the cosines at or above it.
    rank, fraction = divmod((len(cosines) - 1) * _NEIGHBOUR_QUANTILE, 1)
    above, below = cosines.T.topk(len(cosines) - int(rank)).values[:, -2:].T
    neighbours = float(below.lerp(above, fraction).mean())
    return float(np.clip(max(neighbours, np.median(pairs) if len(pairs) else 0), 0, 0.99))
