"""A population of texts in which each one's chance of being harmful is known."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from benchmarks.memory_queue import MemoryQueue
from harness_plugin.calibration.limits import Limits
from harness_plugin.calibration.rules import Rule, Scores
from harness_plugin.core.arrays import Floats, Ints

LABELS = ("fine", "harmful")
_FEATURES = 20
"""Two tell something, and the others let a fit learn its own labels by heart."""


@dataclass(frozen=True)
class Population:
    features: Floats
    """(texts, features): a constant, the model's own log-odds, and its hidden state."""
    chance: Floats

    @classmethod
    def with_harmful(cls, share: float, size: int = 20_000) -> "Population":
        """The model is noisy, biased and overconfident. It is also sure that some texts are fine
        which are harmful as often as not, and no doubtful text shows that."""
        random = np.random.default_rng(0)
        truth = random.normal(0, 3, size)
        said = truth + random.normal(0, 1.5, size)
        blind = (said < 0) & (random.random(size) < share / 16)

        def chance(shift: float) -> Floats:
            return np.where(blind, 0.5, expit(truth + shift))

        shift = min(np.linspace(-10, 0, 201), key=lambda x: abs(chance(x).mean() - share))
        hidden = random.normal(size=(size, _FEATURES))
        hidden[:, :2] += (truth[:, None] + random.normal(0, 3, (size, 2))) / 4
        return cls(np.column_stack([np.ones(size), (said + shift) / 3, hidden]), chance(shift))

    def scores(self, texts: Ints | slice, weights: Floats | None) -> Scores:
        features = self.features[texts]
        harmful = expit(4 * features[:, 1] + 1 if weights is None else features @ weights)
        return Scores(
            labels=LABELS,
            answer=(harmful > 0.5).astype(np.intp),
            confidence=np.maximum(harmful, 1 - harmful),
            forced=np.zeros(len(harmful), bool),
            chances={"fine": 1 - harmful, "harmful": harmful},
            calibrated=weights is not None,
        )

    def truth_about(self, scores: Scores, rule: Rule, limits: Limits) -> tuple[float, list[float]]:
        """The share of all texts that a rule accepts, and its true rate for each limit."""
        accepted = scores.first_accepting([rule]) == 0
        wrong = np.where(scores.answer == 1, 1 - self.chance, self.chance) * accepted
        error = wrong.sum() / max(accepted.sum(), 1)
        miss = wrong[scores.answer == 0].sum() / self.chance.sum()
        return accepted.mean(), [error if x.label is None else miss for x in limits.each()]


class SimulatedTask:
    """Texts from the population in a queue, and a logistic regression in the place of `fused`."""

    def __init__(self, population: Population, seed: int, *, teachable: bool = True) -> None:
        self.population, self.random = population, np.random.default_rng(seed)
        self.queue = MemoryQueue(LABELS, "evidence" if teachable else "nothing")
        self.texts = np.zeros(0, np.intp)
        self._fits: list[Floats | None] = []
        self._everywhere: dict[str, Scores] = {}

    def arrive(self, count: int, audit_rate: float = 0.02, chance: Floats | None = None) -> None:
        chance = self.population.chance if chance is None else chance
        texts = self.random.integers(len(chance), size=count)
        luck, draw, side = self.random.random((3, count))
        harmful = luck < chance[texts]
        self.texts = np.append(self.texts, texts)
        self.queue.add(np.column_stack([~harmful, harmful]), draw, side, audit_rate)

    def fit(self, rows: Ints) -> str:
        x, harmful = self.population.features[self.texts[rows]], self.queue.truth[rows, 1]
        weights = None
        if len(rows) >= 50 and harmful.sum() >= 3:
            weights, penalty = np.zeros(x.shape[1]), np.array([0.01, 0.1, *[10] * _FEATURES])
            for _ in range(8):
                p = expit(x @ weights)
                curvature = (x.T * (p * (1 - p))) @ x + np.diag(penalty)
                weights += np.linalg.solve(curvature, x.T @ (harmful - p) - penalty * weights)
        self._fits.append(weights)
        return str(len(self._fits) - 1)

    def scores(self, name: str, rows: Ints) -> Scores:
        return self.population.scores(self.texts[rows], self._fits[int(name)])

    def everywhere(self, name: str) -> Scores:
        """A model's scores on the whole population."""
        if name not in self._everywhere:
            self._everywhere[name] = self.population.scores(slice(None), self._fits[int(name)])
        return self._everywhere[name]
