"""The second stage of `fused`: how likely the chosen label is right.

It is a small logistic regression over stage 1's probability, the other methods' signals and the
label chosen. Cross-validation shrinks it toward stage 1's probability.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from harness_plugin.core.arrays import Bools, Floats, Ints
from harness_plugin.core.batch import Batch
from harness_plugin.methods import FOLDS, Training
from harness_plugin.methods._fused.correction import semantic_probs
from harness_plugin.methods._solvers import logistic
from harness_plugin.methods.calidist import instabilities

# On the constant and on stage 1's probability, which are always free enough to move.
_FIRST_PENALTIES = (1, 4)
# On the other signals, from switching them off to leaving them nearly free.
_PENALTIES = (1e4, 300, 100, 30, 10, 3)
# Each label's term is penalised as a signal with this variance is.
_LABEL_VARIANCE = 0.1
# In standard errors: a gain of this size comes by chance in one fit of twenty.
_CLEAR_GAIN = 1.645


@dataclass(frozen=True)
class Confidence:
    coefficients: dict[str, float]
    by_label: list[float] | None
    losses: Floats
    """(documents,): each one's weighted log loss, by a fit that did not see it."""
    held_out: Floats
    """(documents,): the log-odds that this fit gave."""

    def clearly_beats(self, other: "Confidence") -> bool:
        gains = other.losses - self.losses
        return gains.sum() > max(1, _CLEAR_GAIN * gains.std() * np.sqrt(len(gains)))


def signals(
    batch: Batch, probs: Floats, choice: Ints, inputs: Collection[str], alarm: Floats | None
) -> dict[str, Floats]:
    """(documents,) by name. The first three are always there, in this order."""
    chosen = np.arange(len(batch)), choice
    kept = choice == batch.log_probs.argmax(axis=1)
    found = {
        "constant": np.ones(len(batch)),
        "stage 1": logistic.logit(probs[chosen]),
        "softmax": logistic.logit(np.exp(batch.log_probs[chosen])),
        "kept": kept.astype(np.float64),
    }
    if "votes" in inputs:
        found["semantic"] = semantic_probs(batch)[chosen]
    doubts = {} if alarm is None else {"probe": alarm}
    if "distracted" in inputs:
        doubts["mu"], doubts["delta"] = instabilities(batch).T
    # These are doubts about the model's own answer, which speak *for* an answer that replaces it.
    for name, doubt in doubts.items():
        found[f"{name}, kept"], found[f"{name}, changed"] = doubt * kept, doubt * ~kept
    return found


def fit_confidence(training: Training, held_out: Mapping[str, Floats], choice: Ints) -> Confidence:
    """From the `signals` of answers that were given without seeing the document."""
    batch, weights, right = training.batch, training.weights, training.batch.right(choice)
    chosen = choice[:, None] == np.arange(batch.width if batch.classes else 0)
    x = np.column_stack([*held_out.values(), chosen])
    prior = np.eye(x.shape[1])[1]  # Stage 1's probability as it is.
    spread = np.full(x.shape[1], _LABEL_VARIANCE)
    spread[: len(held_out)] = x[:, : len(held_out)].var(axis=0) + 1e-3

    def fit(rows: Bools, strength: float) -> Floats:
        penalty = np.concatenate([_FIRST_PENALTIES, strength * spread[2:]])
        return logistic.ridge(x[rows], right[rows], weights[rows], penalty=penalty, prior=prior)

    folds = training.folds() == np.arange(FOLDS)[:, None]
    losses: dict[float, Floats] = {}
    log_odds: dict[float, Floats] = {}
    for strength in _PENALTIES:
        scores = log_odds[strength] = np.empty(len(x))
        for unseen in folds:
            scores[unseen] = x[unseen] @ fit(~unseen, strength)
        losses[strength] = weights * logistic.log_loss(scores, right)
    strength = min(losses, key=lambda x: losses[x].sum())

    coefficients = fit(np.ones(len(x), bool), strength)
    lacking = logistic.least_spread(right, weights) ** 2 - (x @ coefficients).var()
    if lacking > 0:
        coefficients[2] += np.sqrt(lacking / spread[2])  # The softmax's signal.
        coefficients[0] += logistic.intercept(x @ coefficients, right, weights)
    by_signal = dict(zip(held_out, coefficients.tolist(), strict=False))
    by_label = coefficients[len(held_out) :].tolist() or None
    return Confidence(by_signal, by_label, losses[strength], log_odds[strength])
