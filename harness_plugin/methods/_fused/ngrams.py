"""A text as hashed words, pairs of words and runs of three characters, and a head on them.

Calibrators store the hashes, so nothing in `hashed_ngrams` may ever change. scikit-learn's
HashingVectorizer makes each n-gram in Python, which is too slow for `apply`.
"""

import re
from itertools import chain
from typing import Self
from zlib import crc32

import numpy as np
from numpy.typing import NDArray
from pydantic import model_validator
from scipy.sparse import csr_array

from harness_plugin.core.arrays import Floats, Ints
from harness_plugin.core.batch import Batch, by_document
from harness_plugin.core.disguises import plain
from harness_plugin.core.packed_arrays import Half, Single
from harness_plugin.methods import Parameters

# Few enough that countless n-grams share each hash, and enough that those of one task seldom do.
_HASH_BITS = 20
# Runs of four or five characters did worse on Civil Comments, and no better on GoEmotions.
_RUN_LENGTH = 3
# Reading more would slow every long text, and say little more about it.
_MAX_CHARACTERS = 4000
# Thai, Lao, Japanese and Chinese have no spaces, so each of their characters counts as a word.
_WORD = re.compile(r"[^\W\u0e00-\u0eff\u3040-\u9fff]+|\S")
# 2⁶⁴ over the golden ratio: a product with it spreads any change over the top bits.
_MIXER = np.uint64(0x9E3779B97F4A7C15)

# What only one labelled text has is mostly noise, and could be traced to that text.
_MIN_TEXTS = 2
# They keep a head below a megabyte.
_MAX_NGRAMS, _MAX_WEIGHTS = 2**15, 2**18
# On the inverse document frequency. The words that tell a label are rare ones, and on both data
# sets 1.5 did better than the usual 1.
_RARITY_POWER = 1.5


class TextHead(Parameters):
    hashes: Single
    """(n-grams,) rising whole numbers, which single precision holds exactly."""
    weights: Half
    """(n-grams, labels)."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.weights.ndim != 2 or self.hashes.shape != self.weights.shape[:1]:
            raise ValueError("its n-grams and their weights do not fit together")
        if not ((self.hashes >= 0) & (self.hashes < 2**_HASH_BITS)).all():
            raise ValueError("it has n-grams that no text can have")
        return self

    def scores(self, batch: Batch) -> Floats:
        """(documents, labels)."""
        return hashed_ngrams(batch)[:, self.hashes.astype(int)] @ self.weights.astype(np.float64)


def frequent_ngrams(batch: Batch) -> tuple[Ints, Floats]:
    """The hashes worth a weight, and for each a scale that grows with its rarity."""
    distinct = list({p.text: row for row, p in enumerate(batch.documents)}.values())
    hashes, texts = np.unique(hashed_ngrams(batch)[distinct].indices, return_counts=True)
    limit = min(_MAX_NGRAMS, _MAX_WEIGHTS // batch.width, (texts >= _MIN_TEXTS).sum())
    kept = np.sort(np.argsort(-texts, kind="stable")[:limit])
    rarity = np.log((len(distinct) + 1) / (texts[kept] + 1)) + 1
    return hashes[kept], rarity**_RARITY_POWER


@by_document
def hashed_ngrams(batch: Batch) -> csr_array:
    """(documents, 2²⁰): n^−¼ for each of a text's n different n-grams. So a long text weighs more
    than a short one, but not in proportion."""
    if batch.same_texts is not None:
        return hashed_ngrams(batch.same_texts)
    texts = [_WORD.findall(plain(p.text[:_MAX_CHARACTERS]).lower()) for p in batch.documents]
    spaced = [f" {' '.join(words)} " for words in texts]
    encoded = (word.encode("utf-8", "surrogatepass") for word in chain.from_iterable(texts))
    words = np.fromiter(map(crc32, encoded), np.uint64)
    characters = np.frombuffer("".join(spaced).encode("utf-32-le", "surrogatepass"), "<u4")
    word_rows, character_rows = (
        np.repeat(np.arange(len(batch), dtype=np.uint64), list(map(len, x)))
        for x in (texts, spaced)
    )
    runs = [
        _runs(words, word_rows, 1),
        _runs(words, word_rows, 2),
        _runs(characters, character_rows, _RUN_LENGTH),
    ]
    keys = np.sort(np.concatenate(runs)).astype(np.int64)
    rows, hashes = np.divmod(keys[np.diff(keys, prepend=-1) > 0], 2**_HASH_BITS)
    counts = np.bincount(rows, minlength=len(batch))
    values = np.maximum(counts, 1).astype(np.float32) ** -0.25
    starts = np.concatenate([[0], counts.cumsum()])
    return csr_array((values[rows], hashes, starts), shape=(len(batch), 2**_HASH_BITS))


def _runs(
    units: NDArray[np.unsignedinteger], rows: NDArray[np.uint64], length: int
) -> NDArray[np.uint64]:
    """For each run of `length` units within one row: the row, followed by the bits of its hash."""
    count = max(len(units) - length + 1, 0)
    mixed = np.full(count, length, np.uint64)
    for offset in range(length):
        mixed = (mixed * _MIXER + units[offset : offset + count]) * _MIXER
    keys = rows[:count] << _HASH_BITS | mixed >> (64 - _HASH_BITS)
    return keys[rows[:count] == rows[length - 1 :]]
