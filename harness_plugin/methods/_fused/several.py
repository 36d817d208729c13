"""Where a verdict may have several labels, the probability of each that the verdict has it.

Stage 1 shares one unit of probability among the labels. A line on the log-odds of each turns that
into the label's own score. It is fitted for all labels, and then for each by its examples.
"""

from dataclasses import replace
from typing import Self

import numpy as np
from pydantic import model_validator
from scipy.special import expit

from harness_plugin.core.arrays import Floats, Ints
from harness_plugin.methods import Answers, Parameters, Training
from harness_plugin.methods._fused.joint import Joint
from harness_plugin.methods._solvers import logistic

# On a label's slope and intercept, toward the common ones. Chosen on GoEmotions training data.
_PENALTIES = np.array([30.0, 5.0])


class Several(Parameters):
    slopes: list[float]
    intercepts: list[float]
    harmless: int | None
    """The column that has no score."""
    joint: Joint = Joint()

    @model_validator(mode="after")
    def _check(self) -> Self:
        columns = range(len(self.slopes))
        if len(self.intercepts) != len(columns) or self.harmless not in (None, *columns):
            raise ValueError("its slopes, intercepts and labels do not fit together")
        return self

    @classmethod
    def suits(cls, training: Training) -> bool:
        batch = training.batch
        several = any(p.multi_label for p in batch.documents) and batch.width > 2
        return several and batch.classes is not None and not training.pool.labels.ragged

    @classmethod
    def fit(cls, training: Training, held_out: Floats, choice: Ints, confidence: Floats) -> Self:
        """From stage 1's held-out probabilities, its answers, and stage 2's confidence in those."""
        batch, weights = training.batch, training.weights
        seen = batch.gold.sum(axis=0) > 0
        x = np.stack([logistic.logit(held_out), np.ones_like(held_out)], axis=2)
        as_it_is = np.array([1.0, 0])
        common = logistic.ridge(
            x[:, seen].reshape(-1, 2),
            batch.gold[:, seen].ravel(),
            weights.repeat(seen.sum()),
            penalty=np.ones(2),
            prior=as_it_is,
        )
        lines = [
            logistic.ridge(x[:, j], batch.gold[:, j], weights, penalty=_PENALTIES, prior=common)
            if seen[j]
            else as_it_is
            for j in range(batch.width)
        ]
        slopes, intercepts = np.transpose(lines).tolist()
        named, classes = batch.documents[-1].harmless, list(batch.classes or ())
        harmless = classes.index(named) if named in classes else None
        fitted = cls(slopes=slopes, intercepts=intercepts, harmless=harmless)
        joint = Joint.fit(training, fitted.scores(held_out, choice, confidence), choice)
        return fitted.model_copy(update={"joint": joint})

    def scores(self, probs: Floats, choice: Ints, confidence: Floats) -> Floats:
        """The label chosen keeps stage 2's confidence, which knows more."""
        scores = expit(logistic.logit(probs) * self.slopes + self.intercepts)
        scores[np.arange(len(scores)), choice] = confidence
        if self.harmless is not None:
            scores[:, self.harmless] = np.nan
        return scores

    def answers(self, one: Answers, probs: Floats) -> Answers:
        scores = self.scores(probs, one.choice, one.confidence)
        together = self.joint.confidence(scores, one.choice)
        confidence = np.where(one.choice == self.harmless, one.confidence, together)
        return replace(one, scores=scores, confidence=confidence)
