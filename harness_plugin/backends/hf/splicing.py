"""Encoding many prompts without encoding again the start and the end that they share.

Only the middle of each prompt is encoded, with a few words on either side. It is joined to the
start's tokens and the end's where both encodings hold the same whole token: a tokenizer never
merges across a boundary that it has drawn on both sides. A prompt in which the encodings do not
meet is encoded whole.
"""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from transformers import PreTrainedTokenizerBase

from harness_plugin.backends.hf.trie import shared_length

_SURROGATE = re.compile("[\ud800-\udfff]")
_TWO_WORDS = re.compile(r"\s*\S+\s+\S+(?=\s)")
_LAST_TWO_WORDS_REVERSED = re.compile(r"\s*\S+\s+\S+\s+")
_EDGES_KEPT = 1024
"""A hint's wording and label make an end, so a task can have some hundred."""


class _Edge(NamedTuple):
    """A start or an end of prompts."""

    overlap: str
    """The part that is encoded with the middle."""
    expected: list[int]
    """The tokens with which the middle must then begin, or end."""
    tokens: list[int]
    """What takes their place."""


class Encoder:
    def __init__(self, tokenizer: PreTrainedTokenizerBase) -> None:
        self._tokenizer = tokenizer
        self._start = lru_cache(_EDGES_KEPT)(self._find_start)
        self._end = lru_cache(_EDGES_KEPT)(self._find_end)

    def encode(self, text: str) -> list[int]:
        text = _SURROGATE.sub("\ufffd", text)
        return self._tokenizer.encode(text, add_special_tokens=False, verbose=False)

    def encode_all(self, texts: Sequence[str]) -> list[list[int]]:
        backend = getattr(self._tokenizer, "backend_tokenizer", None)
        if backend is None or len(texts) < 2:
            return [self.encode(text) for text in texts]
        # An ordinary call also turns off any padding or truncation that another caller left on.
        first = self.encode(texts[0])
        rest = [text if text.isascii() else _SURROGATE.sub("\ufffd", text) for text in texts[1:]]
        return [first, *(x.ids for x in backend.encode_batch_fast(rest, add_special_tokens=False))]

    def encode_joined(self, prompts: Sequence[tuple[str, str, str]]) -> list[list[int]]:
        """`encode` of each prompt, which is given as its start, its middle and its end."""
        uses = Counter(part for start, _, end in prompts for part in (start, end))
        edges, middles = [], []
        for start, middle, end in prompts:
            left = self._start(start) if uses[start] > 1 else _Edge(start, [], [])
            right = self._end(end) if uses[end] > 1 else _Edge(end, [], [])
            edges.append((left, right))
            middles.append(left.overlap + middle + right.overlap)
        distinct = list(dict.fromkeys(middles))  # A question's hints mostly begin alike.
        encoded = dict(zip(distinct, self.encode_all(distinct), strict=True))

        found = []
        for prompt, middle, (left, right) in zip(prompts, middles, edges, strict=True):
            ids = encoded[middle]
            first, last = len(left.expected), len(ids) - len(right.expected)
            if first <= last and ids[:first] == left.expected and ids[last:] == right.expected:
                found.append(left.tokens + ids[first:last] + right.tokens)
            else:
                found.append(self.encode("".join(prompt)))
        return found

    def _find_start(self, text: str) -> _Edge:
        if words := _LAST_TWO_WORDS_REVERSED.match(text[::-1]):
            overlap = text[-words.end() :]
            whole, part = self.encode(text), self.encode(overlap)
            if common := shared_length(whole[::-1], part[::-1]):
                return _Edge(
                    overlap, part[: len(part) - common + 1], whole[: len(whole) - common + 1]
                )
        return _Edge(text, [], [])

    def _find_end(self, text: str) -> _Edge:
        if words := _TWO_WORDS.match(text):
            whole, part = self.encode(text), self.encode(words[0])
            if common := shared_length(whole, part):
                return _Edge(words[0], part[common - 1 :], whole[common - 1 :])
        return _Edge(text, [], [])
