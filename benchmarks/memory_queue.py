"""A queue in memory, around the very function that decides for `secondlook learn`."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from harness_plugin.calibration.limits import Limits
from harness_plugin.core.arrays import Bools, Floats, Ints
from harness_plugin.learning.deciding import Step, Wishes, decide
from harness_plugin.learning.snapshot import Models, Snapshot
from harness_plugin.learning.state import State


class MemoryQueue:
    """Its items are numbered from 1, and each has its own text. `truth` is what moderators say."""

    def __init__(
        self, labels: Sequence[str], offers: Literal["evidence", "probs", "nothing"]
    ) -> None:
        self.labels, self.offers, self.state = labels, offers, State()
        self.draw, self.side, self.arrived = np.zeros((3, 0))
        self.audit, self.decided = np.zeros((2, 0), bool)
        self.truth = np.zeros((0, len(labels)), bool)

    def add(self, truth: Bools, draw: Floats, side: Floats, audit_rate: float = 0.02) -> None:
        self.arrived = np.append(self.arrived, np.full(len(draw), len(self.draw) + 1))
        self.truth = np.vstack([self.truth, truth])
        self.draw, self.side = np.append(self.draw, draw), np.append(self.side, side)
        self.audit = np.append(self.audit, draw < audit_rate)
        self.decided = np.append(self.decided, np.zeros(len(draw), bool))

    def snapshot(self) -> Snapshot:
        rows, none = np.arange(len(self.draw)), np.zeros(len(self.draw), bool)
        return Snapshot(
            labels=self.labels,
            basis={"model": "the same"},
            offers=self.offers,
            ids=rows + 1,
            arrived=self.arrived,
            draw=self.draw,
            side=self.side,
            first_copy=rows,
            decided=self.decided.copy(),
            gold=self.truth & self.decided[:, None],
            dropped=none,
            disputed=none,
            imported=none,
            audit=self.audit,
        )

    def learn(self, models: Models, limits: Limits, *, ask: int = 250) -> Step:
        wishes = Wishes(limits=limits, ask=ask, review_rate=0.1)
        step = decide(self.snapshot(), self.state, models, wishes)
        self.state, self.audit = step.state, self.audit | (step.sample_rates > 0)
        return step

    def label(self, rows: Ints) -> None:
        self.decided[rows] = True
