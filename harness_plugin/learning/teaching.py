"""How many verdicts a model should learn from, and when it is fitted again."""

from dataclasses import dataclass

import numpy as np

from harness_plugin.calibration.limits import Limits
from harness_plugin.core.arrays import Ints
from harness_plugin.learning import asking
from harness_plugin.learning.sides import Sides
from harness_plugin.learning.snapshot import Models
from harness_plugin.learning.state import Draft

_START = (50, 100, 250)
"""The random start: so many for each label, but no fewer and no more than these. Beyond 250,
chosen texts teach as much as random ones. Labels that teach are lost to the test, hence so few."""
_CHOSEN = (25, 50, 500)
"""Likewise the chosen texts that follow, before the first test."""
_MOST = (75, 1000, 3000)
"""Likewise the teaching labels beyond which `learn` asks for no more."""
_NEARLY_ALL = 0.9
"""A stage is over at this share of its labels, so that a few hard texts do not hold it up."""
_GROWTH = 1.25
"""Between stages, a model is fitted again when its labels have grown by this factor."""


@dataclass(frozen=True)
class Teaching:
    sides: Sides
    limits: Limits
    rows: Ints
    """The verdicts that teach."""
    start: Ints
    """The rows of the random start, or none once it is over."""
    planned: int
    """How many should teach the first model that is tested."""
    most: int

    @classmethod
    def of(cls, sides: Sides, limits: Limits) -> "Teaching":
        items, teaching = sides.items, sides.teaching
        size, chosen, most = (
            min(max(each * len(items.labels), least), greatest)
            for each, least, greatest in (_START, _CHOSEN, _MOST)
        )
        if items.offers == "nothing":
            size = most = 0
        elif not limits:
            size = _START[-1]
        elif items.offers == "probs":
            size, chosen = _START[1], 0  # That classifier has been trained already.
        most = min(most, int(teaching.sum() + asking.unlabelled(sides).sum()))
        start: Ints = np.zeros(0, np.intp)
        if (teaching & (items.audit | items.imported)).sum() < _NEARLY_ALL * size:
            imported = int((teaching & items.imported & ~items.audit).sum())
            start = items.in_sample_order(asking.starting_side(sides))[: size - imported]
            if items.askable[start].sum() <= (1 - _NEARLY_ALL) * len(start):
                start = start[:0]
        planned = min(size + chosen, most) if limits else most
        return cls(sides, limits, np.flatnonzero(teaching), start, planned, most)

    def reached(self, count: int) -> bool:
        return not len(self.start) and len(self.rows) >= _NEARLY_ALL * count

    def lacks_examples(self) -> bool:
        """Whether a label with a miss limit has too few examples to be learned."""
        items = self.sides.items
        columns = [items.labels.index(label) for label in self.limits.max_miss]
        return bool((items.gold[self.rows][:, columns].sum(axis=0) < asking.ENOUGH_EXAMPLES).any())

    def fitted(self, draft: Draft | None, models: Models, *, eager: bool) -> Draft:
        """`draft`, or a new fit where it is out of date. If `eager`, any new verdict counts."""
        items = self.sides.items
        taught, examples = items.ids[self.rows], items.gold[self.rows].sum(axis=0).tolist()
        if draft and (self.sides.may_teach | ~items.has(draft.taught)).all():
            same = np.array_equal(taught, draft.taught) and examples == draft.examples
            grown = len(taught) >= _GROWTH * len(draft.taught) and not len(self.start)
            # A cutoff that was placed among few texts is placed again among twice as many.
            if (same or not (eager or grown)) and len(items.ids) < 2 * draft.texts:
                return draft
        name = models.fit(self.rows)
        return Draft(
            name=name,
            taught=taught,
            examples=examples,
            calibrated=models.scores(name, self.rows[:0]).calibrated,
            last_item=int(items.ids[-1]),
            texts=len(items.ids),
        )
