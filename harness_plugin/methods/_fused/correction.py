"""The first stage of `fused`: a regularised correction of the label log-likelihoods.

    score(l) = Σ_k weight_k · signal_k(l) + bias_l + hidden · head_l

It grows with the data. Cross-validation chooses among the log-likelihoods alone, all signals with
a bias per label, and a head on the hidden state at several strengths.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from pydantic import model_validator
from scipy.special import log_softmax, softmax

from harness_plugin.core.arrays import Floats
from harness_plugin.core.batch import Batch
from harness_plugin.core.records import Single
from harness_plugin.methods import FOLDS, Parameters, Training
from harness_plugin.methods._shared.base import check_shape
from harness_plugin.methods._solvers.multinomial import Multinomial, Solution
from harness_plugin.methods.semantic import Semantic

Signal = Literal["loglikelihood", "semantic", "per_character"]

# A standard normal prior on each signal's weight and each label's bias.
_SIGNAL_PENALTY = _BIAS_PENALTY = 1.0
_HEAD_PENALTIES = (3000, 1000, 300, 100, 30, 10, 3)
# The head sees this many principal components, so that wide models cost no more to fit.
_COMPONENTS = 256
# Log-probabilities below this are squeezed, so that one of them cannot decide a weight.
_FLOOR = -30


def _per_character(batch: Batch) -> Floats:
    """Long choices are unlikely because they are long."""
    rows = (
        np.asarray(evidence.loglikelihoods, np.float64) / [max(len(x), 1) for x in p.labels]
        for p, evidence in zip(batch.documents, batch.evidence, strict=True)
    )
    return 10 * log_softmax(batch.spread(rows, fill=-np.inf), axis=1)


def _semantic(batch: Batch) -> Floats:
    return np.log(np.asarray(Semantic().answer(batch).probs) + 1e-3)


_SIGNALS: dict[Signal, Callable[[Batch], Floats]] = {
    "loglikelihood": lambda batch: batch.log_probs,
    "semantic": _semantic,
    "per_character": _per_character,
}


def _signal(name: Signal, batch: Batch) -> Floats:
    """(documents, width). The far tail is squeezed, never cut, so that order is kept."""
    values = np.where(batch.offered, _SIGNALS[name](batch), 0)
    return np.maximum(values, _FLOOR) - np.log1p(np.maximum(_FLOOR - values, 0))


class Correction(Parameters):
    weights: dict[Signal, float]
    bias: list[float] | None = None
    head: Single | None = None
    """(hidden width, labels)."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.head is not None and self.head.shape[1:] != (len(self.bias or ()),):
            raise ValueError("its head and bias do not fit together")
        return self

    def probs(self, batch: Batch) -> Floats:
        scores = np.where(batch.offered, np.array(self.bias or 0.0), -np.inf)
        for name, weight in self.weights.items():
            scores += weight * _signal(name, batch)
        if self.head is not None:
            hidden = batch.stack("hidden")
            check_shape("hidden states", hidden.shape[1], len(self.head))
            scores += hidden @ self.head.astype(np.float64)
        return softmax(scores, axis=1)


@dataclass(frozen=True)
class _Tried:
    loss: float
    problem: Multinomial
    finish: Callable[[Solution], Correction]
    solution: Solution
    held_out: Floats


def fit_correction(training: Training, fields: Collection[str]) -> tuple[Correction, Floats]:
    """The correction, and each document's probabilities from one that did not see it."""
    tried: list[_Tried] = []
    solutions: dict[int, Solution] = {}
    for problem, finish in _candidates(training, fields):
        held_out = np.empty(problem.target.shape, np.float32)
        for fold in range(FOLDS):
            seen = training.folds() != fold
            solutions[fold] = problem.rows(seen).solve(training.weights[seen], solutions.get(fold))
            held_out[~seen] = problem.rows(~seen).log_probs(solutions[fold])
        loss = float(training.weights @ problem.cross_entropy(held_out))
        if problem.inputs.shape[1] > 1 and loss > tried[-1].loss:
            break  # A weaker penalty on the head would only overfit more.
        tried.append(_Tried(loss, problem, finish, solutions[0], held_out))
    # A freer model must gain a little more than chance would give it.
    least = min(x.loss for x in tried)
    best = next(x for x in tried if x.loss <= least + 1)
    solution = best.problem.solve(training.weights, best.solution)
    return best.finish(solution), np.exp(best.held_out, dtype=np.float64)


def _candidates(
    training: Training, fields: Collection[str]
) -> Iterator[tuple[Multinomial, Callable[[Solution], Correction]]]:
    """From the simplest model to the freest, each with what turns its solution into parameters."""
    batch, shared = training.batch, training.batch.classes is not None
    names: list[Signal] = ["loglikelihood"]
    if "votes" in fields:
        names.append("semantic")
    if not shared:
        names.append("per_character")
    tables = [_signal(name, batch) for name in names]
    # The mean distribution needs no labels, and tells the bias of a label that few have chosen.
    means = np.log(np.maximum(training.pool.label_means(), 1e-9)) if shared else None
    if means is not None:
        tables.append(means * batch.offered)
    signals = np.array(tables, np.float32)
    signals -= signals.sum(axis=2, keepdims=True) / batch.offered.sum(axis=1, keepdims=True)
    signals *= batch.offered
    projection: Floats
    origin: Floats

    def finish(solution: Solution) -> Correction:
        weights, matrix = solution
        by_name = dict(zip(names, weights.tolist(), strict=False))
        if means is None or not len(matrix):
            return Correction(weights=by_name)
        bias = matrix[0] + weights[-1] * means
        if len(matrix) == 1:
            return Correction(weights=by_name, bias=bias.tolist())
        head = (projection @ matrix[1:]).astype(np.float32)
        return Correction(weights=by_name, bias=(bias - origin @ head).tolist(), head=head)

    problem = Multinomial(
        signals=signals[:1],
        inputs=np.zeros((len(batch), 0), np.float32),
        signal_penalty=np.array([_SIGNAL_PENALTY]),
        input_penalty=np.zeros(0),
        absent=np.where(batch.offered, 0, -np.inf).astype(np.float32),
        target=(batch.gold / batch.gold.sum(axis=1, keepdims=True)).astype(np.float32),
    )
    yield problem, finish

    problem = replace(
        problem, signals=signals, signal_penalty=np.full(len(signals), _SIGNAL_PENALTY)
    )
    ones = np.ones((len(batch), 1), np.float32)
    if shared:
        problem = replace(problem, inputs=ones, input_penalty=np.array([_BIAS_PENALTY]))
    yield problem, finish

    if shared and "hidden" in fields:
        origin, projection, components = _principal_components(batch.stack("hidden"))
        problem = replace(problem, inputs=np.hstack([ones, components]))
        for strength in _HEAD_PENALTIES:
            penalty = np.array([_BIAS_PENALTY, *[strength] * components.shape[1]])
            yield replace(problem, input_penalty=penalty), finish


def _principal_components(hidden: Floats) -> tuple[Floats, Floats, Floats]:
    """(origin, projection, (hidden − origin) @ projection), of standardised hidden states."""
    from sklearn.utils.extmath import randomized_svd

    origin = hidden.mean(axis=0, dtype=np.float64)
    hidden -= origin
    spread = np.sqrt(np.einsum("ij,ij->j", hidden, hidden) / len(hidden))
    spread = np.maximum(spread, 0.1 * np.median(spread) + 1e-6)
    hidden /= spread
    count = min(_COMPONENTS, *hidden.shape)
    _, _, axes = randomized_svd(hidden, count, n_iter=2, random_state=0)
    return origin, axes.T / spread[:, None], hidden @ axes.T
