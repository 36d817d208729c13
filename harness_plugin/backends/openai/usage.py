"""What a run cost, and what went wrong in it."""

import threading
from collections import Counter, defaultdict
from dataclasses import dataclass

from harness_plugin.backends.openai.replies import Reply


@dataclass(slots=True)
class Cost:
    replies: int = 0
    prompt_tokens: int = 0
    output_tokens: int = 0


class Usage:
    """Counts by purpose: "probe", "softmax", "verbalized", "calidist" or "sampling"."""

    def __init__(self) -> None:
        self.paid: defaultdict[str, Cost] = defaultdict(Cost)
        self.cached: defaultdict[str, Cost] = defaultdict(Cost)
        """What the cache's replies cost when they were first asked for."""
        self.notes: Counter[str] = Counter()
        """How often each thing worth telling happened."""
        self._lock = threading.Lock()

    def add(self, purpose: str, reply: Reply, *, cached: bool) -> None:
        with self._lock:
            cost = (self.cached if cached else self.paid)[purpose]
            cost.replies += 1
            cost.prompt_tokens += reply.prompt_tokens or 0
            cost.output_tokens += reply.output_tokens or 0
        if reply.prompt_tokens is None and not cached:
            self.note("replies without a token count, left out of the table")

    def note(self, what: str, count: int = 1) -> None:
        if count:
            with self._lock:
                self.notes[what] += count

    def __str__(self) -> str:
        row = "{:<12}{:>10}{:>15}{:>15}{:>12}".format
        lines = [row("method", "replies", "prompt tokens", "output tokens", "from cache")]
        for purpose in ("probe", "softmax", "verbalized", "calidist", "sampling"):
            paid, cached = self.paid.get(purpose, Cost()), self.cached.get(purpose, Cost())
            if paid.replies or cached.replies:
                counts = (paid.replies, paid.prompt_tokens, paid.output_tokens, cached.replies)
                lines.append(row(purpose, *(f"{count:,}" for count in counts)))
        lines += [f"{what}: {count:,}" for what, count in sorted(self.notes.items())]
        return "\n".join(lines)
