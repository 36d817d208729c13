"""How many verdicts a model should learn from, and when it is fitted again."""

from dataclasses import dataclass

import numpy as np

from harness_plugin.calibration.limits import Limits
from harness_plugin.core.arrays import Ints
from harness_plugin.pipeline.learning import asking
from harness_plugin.pipeline.learning.sides import Sides
from harness_plugin.pipeline.learning.snapshot import Models
from harness_plugin.pipeline.learning.state import Draft

_START = {"evidence": 150, "probs": 100, "nothing": 0}
"""The random start. A classifier that gives probabilities was trained already, and needs less."""
_START_WITHOUT_LIMITS = 250
"""Where no label is needed for a test. Up to about here, random texts teach most."""
_CHOSEN_PER_LABEL = 15
_CHOSEN = (150, 500)
"""The fewest and the most chosen texts that follow the start, before the first test."""
_MOST_PER_LABEL = 75
_MOST = (1000, 3000)
"""Beyond about this many teaching labels, `learn` asks for no more of them."""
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
        size = _START[items.offers]
        size = size if limits or not size else _START_WITHOUT_LIMITS
        labels, known = len(items.labels), int(teaching.sum())
        available = known + int(asking.unlabelled(sides).sum()) if size else 0
        chosen = np.clip(_CHOSEN_PER_LABEL * labels, *_CHOSEN) if items.offers == "evidence" else 0
        most = min(int(np.clip(_MOST_PER_LABEL * labels, *_MOST)), available)
        start = np.zeros(0, np.intp)
        if (teaching & (items.audit | items.imported)).sum() < _NEARLY_ALL * size:
            imported = int((teaching & items.imported & ~items.audit).sum())
            start = items.in_sample_order(asking.starting_side(sides))[: size - imported]
            if items.askable[start].sum() <= (1 - _NEARLY_ALL) * len(start):
                start = start[:0]
        planned = min(size + int(chosen), most) if limits else most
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
