"""Which texts may teach, and which are kept for the test.

A text's side never depends on its verdict, on its score or on how it came to be reviewed, and its
copies share it.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from harness_plugin.calibration.forecast import MOST_LABELS
from harness_plugin.calibration.sampling import TEACHING_SHARE
from harness_plugin.core.arrays import Bools, Ints
from harness_plugin.learning.snapshot import Snapshot
from harness_plugin.learning.state import Draft, State

_RESERVE = MOST_LABELS
"""How many texts are kept for the test. In a larger task, all that lie beyond them teach."""
_SMALLEST_FILE = 20
"""Fewer texts than this, that came together, are taken for live traffic and not for a file."""
_MEASURING_RATE = 0.02
"""Without limits, only the test side of an audit sample of this size is kept from teaching, so
that the dashboard has something to measure with."""
_TYPICAL = 4000
"""Enough texts to place a cutoff to within a hundredth of the share that it accepts."""


@dataclass(frozen=True)
class Sides:
    items: Snapshot
    current: Bools
    """Came since the texts last changed."""
    curated: Bools
    """Came in a file that was labelled elsewhere, and that nobody has said to be random."""
    reserved: Bools
    """Kept for the test. Only a text's first copy is."""
    bounds: tuple[float, float]
    """As `Fit.reserved`: among which hashes the reserved texts are complete."""

    @classmethod
    def of(cls, items: Snapshot, state: State, *, testing: bool) -> Self:
        current = items.arrived >= state.since
        share = 0 if items.offers == "nothing" else TEACHING_SHARE
        eligible = current & items.is_first & (items.side >= share) & ~items.has(state.retired)
        curated = _curated(items, state)
        eligible &= ~curated
        if testing:
            near = items.audit | (items.draw * eligible.sum() < _RESERVE)
            bounds = share, _RESERVE / max(int(eligible.sum()), _RESERVE)
            return cls(items, current, curated, (eligible & near) | items.has(state.order), bounds)
        near = (items.draw < _MEASURING_RATE) & ~items.imported
        return cls(items, current, curated, eligible & near, (share, _MEASURING_RATE))

    @property
    def may_teach(self) -> Bools:
        return ~self.reserved[self.items.first_copy]

    @property
    def teaching(self) -> Bools:
        """The verdicts that a fit is given."""
        return self.may_teach & self.items.decided & (self.items.offers != "nothing")

    def held_out(self, draft: Draft) -> Bools:
        """The items whose verdicts could not have taught this model."""
        items = self.items
        unseen = self.reserved | (items.ids > draft.last_item) | (not len(draft.taught))
        return unseen[items.first_copy] & ~items.has(draft.taught)

    def typical(self) -> Ints:
        """Rows whose scores stand for those of all current texts."""
        rows = np.flatnonzero(self.current & self.items.is_first)
        rows = rows if len(rows) else np.arange(len(self.current))
        return np.sort(rows[np.argsort(self.items.draw[rows])[:_TYPICAL]])


def _curated(items: Snapshot, state: State) -> Bools:
    """A random order of hand-picked texts is still hand-picked. Whole files are set aside, since
    taking out only the labelled texts would bias the rest."""
    if not (picked := items.imported & ~items.audit).any():
        return picked
    _, file, sizes = np.unique(items.arrived, return_inverse=True, return_counts=True)
    labelled = np.bincount(file, picked & ~items.has(state.order))
    return ((sizes >= _SMALLEST_FILE) & (labelled > sizes / 2))[file]
