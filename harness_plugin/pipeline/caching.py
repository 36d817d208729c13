"""The one rule for the keys of stored answers, whichever store holds them."""

import hashlib
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

R = TypeVar("R")


class Store(Protocol[R]):
    """A dictionary, the checkpoint of `score`, or the database behind lm-eval's --use_cache."""

    def __contains__(self, key: str, /) -> bool: ...
    def __getitem__(self, key: str, /) -> R: ...
    def __setitem__(self, key: str, answer: R, /) -> None: ...


@dataclass(frozen=True)
class Cache(Generic[R]):
    """Answers by what was asked: a text, a question or a request's arguments."""

    store: Store[R]
    identity: str
    """Stands for everything else that an answer depends on."""

    def __contains__(self, asked: object) -> bool:
        return self._key(asked) in self.store

    def __getitem__(self, asked: object) -> R:
        return self.store[self._key(asked)]

    def __setitem__(self, asked: object, answer: R) -> None:
        self.store[self._key(asked)] = answer

    @property
    def prefix(self) -> str:
        """How all its keys begin. --use_cache stores pickles, which name their classes' modules,
        so the number must rise whenever a stored class moves or changes."""
        return f"secondlook-2-{self.identity}"

    def _key(self, asked: object) -> str:
        return f"{self.prefix}:{hashlib.sha256(ascii(asked).encode()).hexdigest()}"
