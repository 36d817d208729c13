"""Which words voted for each label in Semantic Softmax, over a whole file."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from harness_plugin.core.records import Votes
from harness_plugin.methods.semantic import Semantic

SHOWN = 7


class Neighbour(NamedTuple):
    word: str
    cosine: float
    share: float
    """Its part of all the votes that the label got."""


class Neighbours:
    def __init__(self) -> None:
        self.taus: set[float] = set()
        self._mass: defaultdict[str, defaultdict[str, float]] = defaultdict(
            lambda: defaultdict(float)
        )
        self._cosines: dict[tuple[str, str], float] = {}

    def add(self, votes: Votes, labels: Sequence[str]) -> None:
        if len(self.taus) < 2:
            self.taus.add(votes.tau)
        ballots = Semantic().ballots(votes)
        for token, column in np.argwhere(ballots > 0).tolist():
            label, word = labels[column], votes.tokens[token].strip()
            self._mass[label][word] += ballots[token, column]
            cosine = float(votes.cosines[token, column])
            self._cosines[label, word] = max(cosine, self._cosines.get((label, word), cosine))

    def of(self, label: str) -> list[Neighbour]:
        """The words with the largest votes, the label's own among them."""
        mass = self._mass[label]
        total = sum(mass.values())
        words = sorted(mass, key=lambda word: (-mass[word], word))[:SHOWN]
        return [Neighbour(x, self._cosines[label, x], mass[x] / total) for x in words]
