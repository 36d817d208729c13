"""What `learn` sees of a task: its items as arrays, and a model that it can fit and ask."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from harness_plugin.calibration.rules import Scores
from harness_plugin.core.arrays import Bools, Floats, Ints


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    """One row for each item, in the order of their ids."""

    labels: Sequence[str]
    basis: dict[str, str]
    """What a guarantee relies on, such as the prompt, with a digest of each."""
    offers: Literal["evidence", "probs", "nothing"]
    """What the lines give a fit to learn from."""
    ids: Ints
    arrived: Floats
    """The same for items that came together."""
    draw: Floats
    """The keyed hash of task and id, by which the audit sample is drawn."""
    side: Floats
    """The keyed hash of the text."""
    first_copy: Ints
    """The row of the first item with the same text."""
    decided: Bools
    gold: Bools
    """(items, labels): the verdicts."""
    dropped: Bools
    disputed: Bools
    imported: Bools
    audit: Bools
    """Whether it is in the uniform sample."""

    @property
    def is_first(self) -> Bools:
        return self.first_copy == np.arange(len(self.ids))

    @property
    def askable(self) -> Bools:
        return ~(self.decided | self.dropped | self.disputed)

    def rows_of(self, ids: Ints) -> tuple[Ints, Bools]:
        """The row of each id, and whether it is still there at all."""
        rows = np.searchsorted(self.ids, ids).clip(max=len(self.ids) - 1)
        return rows, self.ids[rows] == ids

    def has(self, ids: Ints) -> Bools:
        """Which rows are among `ids`."""
        rows, present = self.rows_of(ids)
        found = np.zeros(len(self.ids), bool)
        found[rows[present]] = True
        return found

    def in_sample_order(self, among: Bools) -> Ints:
        """Rows in the order in which they enter the uniform sample."""
        rows = np.flatnonzero(among)
        return rows[np.argsort(self.draw[rows] + ~self.audit[rows])]


class Models(Protocol):
    """Fitted methods, known by name."""

    def fit(self, rows: Ints) -> str:
        """Fit on these rows' verdicts and on no others. There may be none."""

    def scores(self, name: str, rows: Ints) -> Scores: ...
