"""Our own method, and the one that routes once there are labels.

Stage 1 (`correction`) chooses the answer. Stage 2 says how likely that answer is right: a small
logistic regression over stage 1's probability, the other methods' signals and the label chosen.
It learns from held-out values only, and cross-validation shrinks it toward stage 1's probability.
"""

from collections.abc import Collection
from typing import Literal, Self

import numpy as np
from pydantic import model_validator
from scipy.special import expit

from harness_plugin.core.arrays import Bools, Floats
from harness_plugin.core.batch import Batch, rows_with
from harness_plugin.methods import FOLDS, Answers, Method, Training
from harness_plugin.methods._fused.correction import Correction, fit_correction
from harness_plugin.methods._solvers import logistic
from harness_plugin.methods.calidist import instability
from harness_plugin.methods.semantic import Semantic
from harness_plugin.methods.trajectory import Trajectory, fit_probe

Input = Literal["votes", "distracted", "features", "hidden"]

# The share of documents that must have an input. A server may fail on a few hints, and that must
# not cost the other documents a signal.
_INPUTS: dict[Input, float] = {"votes": 1, "distracted": 0.9, "features": 1, "hidden": 1}
# On stage 2's signals, from switching them off to leaving them nearly free.
_PENALTIES = (1e4, 300, 100, 30, 10, 3)


class Fused(Method):
    needs_gold = True

    inputs: list[Input]
    """The fields of the evidence that it reads beside the log-likelihoods."""
    correction: Correction
    probe: Trajectory | None
    coefficients: dict[str, float]
    """Stage 2, by signal."""
    by_label: list[float] | None
    """What stage 2 adds to the log-odds for each label chosen."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        read = {
            "votes": "semantic" in self.correction.weights,
            "hidden": self.correction.head is not None,
            "features": self.probe is not None,
        }
        if any(used and name not in self.inputs for name, used in read.items()):
            raise ValueError("it uses evidence that its inputs do not list")
        return self

    def reads(self, fields: Collection[str]) -> bool:
        return all(name in fields for name in (*self.needs, *self.inputs))

    @classmethod
    def fit(cls, training: Training) -> Self:
        present = training.batch.fields
        inputs = [x for x, least in _INPUTS.items() if np.mean([x in f for f in present]) >= least]
        training = training.where(rows_with(training.batch, set(inputs).issubset))
        batch = training.batch

        correction, probs = fit_correction(training, inputs)
        probe, alarm = training.cached(fit_probe) if "features" in inputs else (None, None)
        signals = _signals(batch, probs, inputs, alarm)
        choice = probs.argmax(axis=1)
        chosen = np.eye(batch.width)[choice] if batch.classes else np.zeros((len(batch), 0))
        weights = _fit_confidence(training, signals, chosen, batch.right(choice))
        return cls(
            inputs=[x for x in inputs if x != "hidden" or correction.head is not None],
            correction=correction,
            probe=probe,
            coefficients=dict(zip(signals, weights.tolist(), strict=False)),
            by_label=weights[len(signals) :].tolist() or None,
        )

    def per_label(self) -> list[list[float]]:
        return [values for values in (self.correction.bias, self.by_label) if values]

    def answer(self, batch: Batch) -> Answers:
        probs = self.correction.probs(batch)
        choice = probs.argmax(axis=1)
        alarm = self.probe.score(batch) if self.probe else None
        log_odds = np.array(self.by_label)[choice] if self.by_label else np.zeros(len(batch))
        for name, values in _signals(batch, probs, self.inputs, alarm).items():
            log_odds += self.coefficients.get(name, 0) * values
        return Answers(choice, expit(log_odds), probs)


def _signals(
    batch: Batch, probs: Floats, inputs: Collection[str], alarm: Floats | None
) -> dict[str, Floats]:
    chosen = np.arange(len(batch)), probs.argmax(axis=1)
    kept = chosen[1] == batch.log_probs.argmax(axis=1)
    signals = {
        "constant": np.ones(len(batch)),
        "stage 1": logistic.logit(probs[chosen]),
        "softmax": logistic.logit(np.exp(batch.log_probs[chosen])),
        "kept": kept.astype(np.float64),
    }
    if "votes" in inputs:
        signals["semantic"] = np.asarray(Semantic().answer(batch).probs)[chosen]
    doubts = {} if alarm is None else {"probe": alarm}
    if "distracted" in inputs:
        doubts["mu"], doubts["delta"] = np.array([instability(x) for x in batch.evidence]).T
    # These are doubts about the model's own answer, which speak *for* an answer that replaces it.
    for name, doubt in doubts.items():
        signals[f"{name}, kept"], signals[f"{name}, changed"] = doubt * kept, doubt * ~kept
    return signals


def _fit_confidence(
    training: Training, signals: dict[str, Floats], chosen: Floats, right: Bools
) -> Floats:
    """Coefficients for the signals, and then for the columns of `chosen`."""
    x = np.column_stack([*signals.values(), chosen])
    prior = np.eye(x.shape[1])[1]  # Stage 1's probability as it is.
    spread = np.concatenate([x[:, : len(signals)].var(axis=0) + 1e-3, [0.1] * chosen.shape[1]])

    def fit(rows: Bools, strength: float) -> Floats:
        penalty = np.concatenate([[1, 4], strength * spread[2:]])
        return logistic.ridge(
            x[rows], right[rows], training.weights[rows], penalty=penalty, prior=prior
        )

    def held_out_loss(strength: float) -> float:
        scores = np.empty(len(x))
        for unseen in training.folds() == np.arange(FOLDS)[:, None]:
            scores[unseen] = x[unseen] @ fit(~unseen, strength)
        return float(training.weights @ logistic.log_loss(scores, right))

    coefficients = fit(np.ones(len(x), bool), min(_PENALTIES, key=held_out_loss))
    lacking = logistic.least_spread(right, training.weights) ** 2 - (x @ coefficients).var()
    if lacking > 0:
        coefficients[2] += np.sqrt(lacking / spread[2])  # The softmax's signal.
        coefficients[0] += logistic.intercept(x @ coefficients, right, training.weights)
    return coefficients
