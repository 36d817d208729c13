"""What a tokenizer has no token for. The model sees one and the same token for all of it."""

from functools import cache

import emoji
from transformers import PreTrainedTokenizerBase

from review_queue.wording import percent

MULTILINGUAL_MODEL = "Qwen/Qwen3-1.7B"
"""Its tokenizer works on bytes, so it has a token for everything."""
_UNREADABLE_SHARE = 1 / 3
"""Of a text's bytes in UTF-8, where a Chinese character weighs as much as three letters. A foreign
name or a few symbols in an English sentence stay below it."""


class UnknownTokens:
    def __init__(self, tokenizer: PreTrainedTokenizerBase) -> None:
        self._tokenizer = tokenizer
        self.token: int | None = tokenizer.unk_token_id
        self._lacks = cache(self._is_unknown)

    def with_emoji_named(self, text: str) -> str:
        """`text` with each emoji that the tokenizer lacks given by its name."""

        def named(symbol: str, entry: dict[str, str]) -> str:
            if not self._lacks(symbol):
                return symbol
            return f" ({entry['en'].strip(':').replace('_', ' ')}) "

        return text if text.isascii() else emoji.replace_emoji(text, named)

    def why_unreadable(self, text: str) -> str | None:
        """A sentence, if much of `text` is lost."""
        characters = "".join(text.split())
        lost = _size("".join(filter(self._lacks, characters)))
        if not lost or lost < _UNREADABLE_SHARE * _size(characters):
            return None
        return f"The model has no tokens for {percent(lost / _size(characters))} of this text."

    def _is_unknown(self, symbol: str) -> bool:
        sendable = symbol.encode(errors="replace").decode()
        return self.token in self._tokenizer.encode(sendable, add_special_tokens=False)


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))
