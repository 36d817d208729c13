"""Which items to ask people for."""

from dataclasses import dataclass, field
from itertools import chain, islice, zip_longest

import numpy as np

from harness_plugin.calibration.limits import Limits
from harness_plugin.calibration.rules import Rule
from harness_plugin.calibration.sampling import TEACHING_SHARE
from harness_plugin.core.arrays import Bools, Floats, Ints
from harness_plugin.learning.sides import Sides
from harness_plugin.learning.snapshot import Models, Snapshot
from harness_plugin.learning.state import Draft

ENOUGH_EXAMPLES = 10
"""A label with fewer examples than this is sought out."""
_CANDIDATES = 10_000
"""How many texts are scored to find those that teach most."""
_SCORED_AT_ONCE = 1000


@dataclass
class Request:
    """The items that are asked for, up to a number, and what that does to the uniform sample."""

    items: Snapshot
    room: int
    rows: list[int] = field(default_factory=list)
    sample_rates: Floats = field(init=False)
    """For each item that this run draws into the uniform sample, its chance of that. Else 0."""

    def __post_init__(self) -> None:
        self.sample_rates = np.zeros(len(self.items.ids))

    def add(self, rows: Ints) -> None:
        known = set(self.rows)
        new = [row for row in rows[self.items.askable[rows]].tolist() if row not in known]
        self.rows += new[: self.room]
        self.room -= min(len(new), self.room)

    def draw(self, among: Bools, rows: Ints) -> None:
        """Note that the uniform sample of the texts `among` now reaches as far as `rows`."""
        if len(new := self.items.draw[rows[~self.items.audit[rows]]]):
            rate = np.nextafter(new.max(), 1)
            drawn = among & (self.items.draw < rate)
            self.sample_rates[drawn] = np.maximum(self.sample_rates[drawn], rate)

    def sample(self, among: Bools, order: Ints) -> Ints:
        """Ask for the first undecided rows of `order`, and return it as far as that goes."""
        waiting = np.flatnonzero(self.items.askable[order])[: self.room]
        taken = order[: waiting.max(initial=-1) + 1]
        self.draw(among, taken)
        self.add(taken)
        return taken

    def accepted_by(self, rule: Rule, draft: Draft, models: Models, order: Ints) -> int:
        """Ask for the first undecided rows of `order` that `rule` accepts, and return how far
        along that goes. They are chosen by their scores, so they join no uniform sample."""
        waiting, reached = np.flatnonzero(self.items.askable[order]), 0
        for start in range(0, len(waiting), _SCORED_AT_ONCE):
            if not self.room:
                break
            places = waiting[start : start + _SCORED_AT_ONCE]
            accepted = models.scores(draft.name, order[places]).first_accepting([rule]) == 0
            if len(places := places[accepted][: self.room]):
                reached = int(places[-1]) + 1
                self.add(order[places])
        return reached


def starting_side(sides: Sides) -> Bools:
    """The texts from which the random start is drawn."""
    return (sides.items.side < TEACHING_SHARE) & sides.items.is_first & sides.may_teach


def unlabelled(sides: Sides) -> Bools:
    """The texts that could still teach something."""
    items = sides.items
    found = sides.may_teach & items.askable & items.is_first & sides.current
    found[items.first_copy[items.decided]] = False
    return found


def most_instructive(
    sides: Sides, draft: Draft, models: Models, limits: Limits, count: int
) -> Ints:
    """By turns, a text that the model is unsure of, and a likely example of a rare label."""
    items = sides.items
    rows = np.flatnonzero(unlabelled(sides))
    rows = np.sort(rows[np.argsort(items.side[rows])[:_CANDIDATES]])
    if not draft.calibrated or not len(rows):
        # Before a fit, the least confident texts are a narrow sample, and teach less than any.
        return rows[np.argsort(items.draw[rows])[:count]]
    scores = models.scores(draft.name, rows)
    examples = dict(zip(items.labels, items.gold[sides.teaching].sum(axis=0), strict=True))
    rare = [x for x in scores.chances if examples[x] < ENOUGH_EXAMPLES]
    sought = sorted({*rare, *limits.max_miss}, key=lambda x: (examples[x], x))

    def ranked(values: Floats) -> list[int]:
        return rows[np.argsort(np.where(scores.forced, np.inf, values))[:count]].tolist()

    # Of a label that is known well enough, the examples that are nearly missed teach most.
    likely = [ranked(-(scores.chances[x] if x in rare else scores.doubt(x))) for x in sought]
    turns = zip_longest(ranked(scores.confidence), chain.from_iterable(zip(*likely, strict=True)))
    chosen = dict.fromkeys(row for row in chain.from_iterable(turns) if row is not None)
    return np.fromiter(islice(chosen, count), np.intp)
