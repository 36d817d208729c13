"""Whole-label probabilities from a server that shows only its top tokens.

A reply gives the top tokens at each position of one path. A label's probability is the sum, over
the paths that spell it, of the product along the path. The reply's own path comes free; another
is seen by beginning the assistant's turn with it, on servers that allow that.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from harness_plugin.backends.openai.label_spelling import Spelling
from harness_plugin.backends.openai.replies import Position

# A path is worth a request if it could add this share to the probability found so far.
_WORTH_ASKING = 0.01
# Far more often the start of a sentence than of "anger", "insult" or "theft".
_OPENERS = {"a", "an", "as", "i", "in", "it", "the"}

Continue = Callable[[str], Sequence[Position]]
"""Gives the positions that follow a begun reply; none if they cannot be had."""


@dataclass(frozen=True, slots=True)
class Likelihoods:
    probs: NDArray[np.float64]
    """(labels,) unrestricted, with the floor in place."""
    floored: int
    estimated: int
    """How many labels owe most of their probability to a path that was not followed."""
    others: dict[str, float]
    """The top tokens where the answer begins, less the probability that went on to a label."""


@dataclass(frozen=True, slots=True)
class _Path:
    text: str
    mass: float
    origin: str
    """Its first token after any opening marks."""


def read_likelihoods(
    spelling: Spelling, positions: Sequence[Position], follow: Continue, follow_ups: int
) -> Likelihoods | None:
    """None where no label is among the top tokens."""
    tree = _Tree(spelling)
    tree.walk(_Path("", 1.0, ""), positions)
    while tree.open:
        path = max(tree.open, key=lambda path: path.mass)
        tree.open.remove(path)
        worth = path.mass >= _WORTH_ASKING * tree.found.sum()
        # Chat templates trim a turn, so one that ends in a space cannot be continued.
        if follow_ups and worth and not path.text[-1].isspace():
            follow_ups -= 1
            tree.walk(path, follow(path.text))
        else:
            tree.estimate(path)

    probs = np.minimum(tree.found + tree.estimates, 1.0)
    floor = _floor(positions[0], len(probs))
    floored = probs < floor
    if floored.all():
        return None
    return Likelihoods(
        probs=np.maximum(probs, floor),
        floored=int(floored.sum()),
        estimated=int(((tree.estimates > tree.found) & ~floored).sum()),
        others={token: mass for token, mass in tree.others.items() if token and mass > 1e-12},
    )


def _floor(first: Position, labels: int) -> float:
    """An unlisted token is no likelier than the last listed one, nor than all that is left.
    Shared out, floored labels together weigh less than one token that just missed the list."""
    return min(first.top[-1][1], max(_unlisted(first), 1e-9)) / labels


def _unlisted(position: Position) -> float:
    return max(0.0, 1 - sum(probability for _, probability in position.top))


class _Tree:
    def __init__(self, spelling: Spelling) -> None:
        self._spelling = spelling
        self.found = np.zeros(len(spelling.answers))
        self.estimates = np.zeros(len(spelling.answers))
        self.others: defaultdict[str, float] = defaultdict(float)
        self.open: list[_Path] = []
        """Paths that have begun a label, and that the model did not take."""

    def walk(self, path: _Path, positions: Sequence[Position]) -> None:
        """Share out the path's probability along the reply that continues it."""
        for position in positions:
            # llama.cpp skips the positions inside a character of several tokens.
            if path.text and position.token not in dict(position.top):
                break
            if (said := self._spelling.match(path.text).said) is not None:
                # "1" is complete though "10" may follow; unlisted tokens leave it at "1".
                self._credit(
                    self.found, [said], replace(path, mass=path.mass * _unlisted(position))
                )
            taken = None
            for token, probability in position.top:
                text, mass = path.text + token, path.mass * probability
                match = self._spelling.match(text)
                branch = _Path(text, mass, path.origin or (token if match.stem else ""))
                if not path.origin:
                    self.others[branch.origin] += mass
                if not token or not match.begun:
                    if match.said is not None:
                        self._credit(self.found, [match.said], branch)
                elif token == position.token and taken is None:
                    taken = branch
                else:
                    self.open.append(branch)
            if taken is None:
                return
            path = taken
        self.estimate(path)

    def estimate(self, path: _Path) -> None:
        """Give a path that goes unseen to the labels that it begins, in equal parts."""
        match = self._spelling.match(path.text)
        if match.said is not None:
            self._credit(self.estimates, [match.said], path)
        elif match.stem and match.stem.lower() not in _OPENERS:
            self._credit(self.estimates, list(match.begun), path)

    def _credit(self, account: NDArray[np.float64], labels: list[int], path: _Path) -> None:
        account[labels] += path.mass / len(labels)
        self.others[path.origin] -= path.mass
