"""Finds out that a server has cut a prompt without saying so, as Ollama does.

Such a server cuts every long prompt to one length, at least half of its context, and counts the
tokens that are left. So a prompt was cut if a much longer one is counted the same.
"""

import math
import threading
from collections.abc import Callable

from harness_plugin.backends.openai.server import TooLong, Unanswered

_SHORTEST_CUT = 500
"""In tokens: about half of the smallest context in use."""
_GROWTH = 3
_SLACK = 2


class CutPrompts:
    """It costs one request each time that prompts grow by half, until the server's way is known."""

    def __init__(self) -> None:
        self._whole_below: float = _SHORTEST_CUT
        self._cut_at: int | None = None
        self._lock = threading.Lock()

    def check(self, prompt: str, tokens: int | None, count: Callable[[str], int | None]) -> None:
        """Raise TooLong if `prompt`, counted as `tokens`, was cut. `count` asks about another."""
        if tokens is None or tokens < self._whole_below:
            return
        with self._lock:
            if self._cut_at is None and tokens >= self._whole_below:
                self._measure(prompt, tokens, count)
        if self._cut_at is not None and abs(tokens - self._cut_at) <= _SLACK:
            raise TooLong

    def _measure(self, prompt: str, tokens: int, count: Callable[[str], int | None]) -> None:
        try:
            longer = count(prompt + " the" * (_GROWTH - 1) * tokens)
        except TooLong:
            self._whole_below = math.inf  # This server refuses what it cannot read whole.
            return
        except Unanswered as fault:
            raise Unanswered(
                f"it is unknown whether the server read all, as {fault.cause}"
            ) from None
        if longer is not None and longer < (_GROWTH - 0.1) * tokens:
            self._cut_at, self._whole_below = longer, longer - _SLACK
        else:
            self._whole_below = _GROWTH * tokens / 2
