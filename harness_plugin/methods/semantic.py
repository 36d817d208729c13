"""Semantic Softmax (Badhe, Tiwari and Shah, arXiv 2605.09739).

w(v, l) = max(0, cos(E_v, E_l) − τ)
P_sem(l) ∝ Σ over the top K tokens v of P(v) · w(v, l)
"""

from collections.abc import Collection
from typing import Self

import numpy as np

from harness_plugin.core.arrays import Floats
from harness_plugin.core.batch import Batch
from harness_plugin.core.pool import Pool
from harness_plugin.core.records import ScoredDocument, Votes
from harness_plugin.methods import Answers, LeftOut, Method, Training

# The least probability that the voters must hold together under `tau=auto`.
_QUORUM = 0.01
# Of the stored cosines. They are denser at the top, where a small step silences many voters.
_CANDIDATE_QUANTILES = (0.1, 0.3, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.93, 0.96, 0.98)


class Semantic(Method):
    needs = ("loglikelihoods", "votes")
    lacking = "the evidence has no next-token distribution"

    tau: float | None = None
    """None stands for the τ of the run."""

    @classmethod
    def without_gold(cls, pool: Pool) -> Self:
        if pool.present["votes"] < pool.present["loglikelihoods"] / 2:
            raise LeftOut(pool.missing.get("semantic", cls.lacking))
        return cls()

    @classmethod
    def fit(cls, training: Training) -> Self:
        """Choose τ by the multi-class Brier score. Unlike the Brier score of the confidence,
        it cannot be improved by giving wrong answers without confidence."""
        batch = training.batch
        cosines = [x.votes.cosines.ravel() for x in batch.evidence[:200] if x.votes]
        taus = np.quantile(np.concatenate(cosines).astype(np.float64), _CANDIDATE_QUANTILES)
        candidates = [cls(), *(cls(tau=tau) for tau in np.unique(taus.clip(0, 0.99).round(3)))]
        target = batch.gold / batch.gold.sum(axis=1, keepdims=True)

        def brier(candidate: Self) -> float:
            return training.weights @ ((candidate.answer(batch).probs - target) ** 2).sum(axis=1)

        return min(candidates, key=brier)

    def ballots(self, votes: Votes) -> Floats:
        """(K, labels): P(v) · w(v, l)."""
        tau = votes.tau if self.tau is None else self.tau
        return votes.probs[:, None] * np.maximum(0, votes.cosines.astype(np.float64) - tau)

    def reads(self, fields: Collection[str]) -> bool:
        """One question with long choices falls back, like one in which no token votes."""
        return "loglikelihoods" in fields

    def answer(self, batch: Batch) -> Answers:
        mass = batch.spread(map(self._mass, batch.documents))
        fell_back = mass.sum(axis=1) <= 0
        mass[fell_back] = np.exp(batch.log_probs[fell_back])
        return Answers.likeliest(mass / mass.sum(axis=1, keepdims=True), fell_back)

    def _mass(self, document: ScoredDocument) -> Floats | int:
        """Under `tau=auto` a vote needs a quorum. Where the model is not answering at all, which
        spellings of a label happen to reach the top K says nothing."""
        if not (votes := document.evidence and document.evidence.votes):
            return 0
        ballots = self.ballots(votes)
        auto = document.source is not None and document.source.settings.get("tau") == "auto"
        if auto and votes.probs[ballots.any(axis=1)].sum() < _QUORUM:
            return 0
        return ballots.sum(axis=0)
