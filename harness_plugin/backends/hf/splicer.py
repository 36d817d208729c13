"""Encoding many prompts without encoding again what they share."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from transformers import PreTrainedTokenizerBase

from harness_plugin.backends.hf.trie import shared_length

_SURROGATE = re.compile("[\ud800-\udfff]")
_LAST_TWO_WORDS_REVERSED = re.compile(r"\s*\S+\s+\S+\s+")
_NEW_LINE = re.compile(r"\n\S")
_SWAPS_KEPT = 1024
"""Each wording and label of a hint makes one, so a task can have some hundred."""


class _Start(NamedTuple):
    overlap: str
    """The part that is encoded again with the rest of each prompt."""
    expected: list[int]
    """The tokens with which that encoding must begin."""
    tokens: list[int]
    """What takes their place."""


class Splicer:
    def __init__(self, tokenizer: PreTrainedTokenizerBase) -> None:
        self._tokenizer = tokenizer
        self._start = lru_cache(maxsize=8)(self._find_start)
        self.swap = lru_cache(_SWAPS_KEPT)(self._find_swap)

    def encode(self, text: str) -> list[int]:
        return self._tokenizer.encode(_sendable(text), add_special_tokens=False, verbose=False)

    def encode_joined(self, prompts: Sequence[tuple[str, str]]) -> list[list[int]]:
        """`encode` of each prompt, which is given as a start that others may share, and the rest.

        Only the rest is encoded, with the start's last words. The two are joined where both
        encodings hold the same whole token, since neither has then merged across it. A prompt in
        which they do not meet is encoded whole.
        """
        uses = Counter(start for start, _ in prompts)
        starts = [self._start(x) if uses[x] > 1 else _Start(x, [], []) for x, _ in prompts]
        rests = [start.overlap + rest for start, (_, rest) in zip(starts, prompts, strict=True)]
        return [
            start.tokens + ids[len(start.expected) :]
            if ids[: len(start.expected)] == start.expected
            else self.encode("".join(prompt))
            for prompt, start, ids in zip(prompts, starts, self._encode_all(rests), strict=True)
        ]

    def _encode_all(self, texts: Sequence[str]) -> list[list[int]]:
        backend = getattr(self._tokenizer, "backend_tokenizer", None)
        if backend is None or len(texts) < 2:
            return [self.encode(text) for text in texts]
        # An ordinary call also turns off any padding or truncation that another caller left on.
        first = self.encode(texts[0])
        rest = backend.encode_batch_fast(list(map(_sendable, texts[1:])), add_special_tokens=False)
        return [first, *(encoding.ids for encoding in rest)]

    def _find_start(self, text: str) -> _Start:
        if words := _LAST_TWO_WORDS_REVERSED.match(text[::-1]):
            overlap = text[-words.end() :]
            whole, part = self.encode(text), self.encode(overlap)
            if common := shared_length(whole[::-1], part[::-1]):
                beyond = common - 1  # the tokens after the first one that both have
                return _Start(overlap, part[: len(part) - beyond], whole[: len(whole) - beyond])
        return _Start(text, [], [])

    def _find_swap(self, old: str, new: str) -> tuple[list[int], list[int]] | None:
        """The tokens to take from the end of a prompt and those to put there, so that its last
        lines are `new` in place of `old`. What starts a line does not change the tokens before it.
        None unless both start a line."""
        if not (_NEW_LINE.match(old) and _NEW_LINE.match(new)):
            return None
        taken, put = self.encode("a" + old), self.encode("a" + new)
        common = shared_length(taken, put)
        return taken[common:], put[common:]


def _sendable(text: str) -> str:
    """Tokenizers refuse half of a surrogate pair."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)
