"""The first stage of `fused`: a regularised correction of the label log-likelihoods.

    score(l) = Σ_k weight_k · signal_k(l) + bias_l + hidden · head_l

It grows with the data. Cross-validation chooses among the log-likelihoods alone, all signals with
a bias per label, and a head on the hidden state at several strengths.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from pydantic import model_validator

from harness_plugin.methods.base import FOLDS, Parameters, Training, check_shape
from harness_plugin.methods.batch import Batch, Bools, Floats, log_softmax
from harness_plugin.methods.semantic import Semantic
from harness_plugin.records import Single

Signal = Literal["loglikelihood", "semantic", "per_character"]

_SIGNAL_PENALTY = 1.0
_BIAS_PENALTY = 1.0
_HEAD_PENALTIES = (3000, 1000, 300, 100, 30, 10, 3)
_COMPONENTS = 256
_FLOOR = -30


def _per_character(batch: Batch) -> Floats:
    """Long choices are unlikely because they are long."""
    rows = (
        np.asarray(evidence.loglikelihoods, np.float64) / [max(len(x), 1) for x in p.labels]
        for p, evidence in zip(batch.predictions, batch.evidence, strict=True)
    )
    return 10 * log_softmax(batch.spread(rows, fill=-np.inf))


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
        return np.exp(log_softmax(scores))


@dataclass(frozen=True)
class _Problem:
    """A multinomial regression with two kinds of input."""

    signals: Floats
    """(signals, documents, width): one weight each, for all labels."""
    inputs: Floats
    """(documents, inputs): one weight for each label."""
    signal_penalty: Floats
    input_penalty: Floats
    absent: Floats
    """(documents, width): −inf where a label is not offered, else 0."""
    target: Floats

    def log_probs(self, weights: Floats, matrix: Floats) -> Floats:
        scores = np.tensordot(weights, self.signals, 1) + self.inputs @ matrix
        return log_softmax(scores + self.absent)

    def rows(self, keep: Bools) -> "_Problem":
        return replace(
            self,
            signals=np.ascontiguousarray(self.signals[:, keep]),
            inputs=self.inputs[keep],
            absent=self.absent[keep],
            target=self.target[keep],
        )

    def solve(self, document_weights: Floats, start: "_Solution | None") -> "_Solution":
        from scipy.optimize import minimize

        count, width = len(self.signals), self.target.shape[1]
        weight = document_weights.astype(np.float32)[:, None]
        penalty = np.concatenate([self.signal_penalty, np.repeat(self.input_penalty, width)])
        # Dividing by the root of the expected curvature makes L-BFGS need far fewer steps.
        share = (weight * self.target).sum(axis=0) / weight.sum()
        by_input = np.outer((weight * self.inputs**2).sum(axis=0), share * (1 - share))
        by_signal = (weight * self.signals**2).sum(axis=(1, 2)) / width / 2
        unit = 1 / np.sqrt(np.concatenate([by_signal, by_input.ravel()]) + penalty)

        def unpack(scaled: Floats) -> _Solution:
            values = (scaled * unit).astype(np.float32)
            return values[:count], values[count:].reshape(-1, width)

        def objective(scaled: Floats) -> tuple[float, Floats]:
            log_probs = self.log_probs(*unpack(scaled))
            error = weight * (np.exp(log_probs) - self.target)
            gradient = np.concatenate(
                [np.tensordot(self.signals, error, 2), (self.inputs.T @ error).ravel()]
            )
            values = scaled * unit
            loss = document_weights @ _cross_entropy(log_probs, self.target)
            return loss + penalty @ values**2 / 2, (gradient + penalty * values) * unit

        first = np.zeros(len(unit))
        if start is not None:
            first[: len(start[0])] = start[0]
            first[count : count + start[1].size] = start[1].ravel()
        options = {"maxiter": 60, "maxcor": 6, "ftol": 1e-5, "gtol": 0.02}
        return unpack(
            minimize(objective, first / unit, jac=True, method="L-BFGS-B", options=options).x
        )


_Solution = tuple[Floats, Floats]


def _cross_entropy(log_probs: Floats, target: Floats) -> Floats:
    return -(target * np.maximum(log_probs, -1e4)).sum(axis=1)


def fit_correction(training: Training, votes: bool, hidden: bool) -> tuple[Correction, Floats]:
    """The correction, and each document's probabilities from one that did not see it."""
    best: tuple[float, _Problem, Callable[[_Solution], Correction], _Solution, Floats] | None = None
    starts: list[_Solution | None] = [None] * FOLDS
    previous = np.inf
    for problem, finish in _candidates(training, votes, hidden):
        held_out = np.empty(problem.target.shape)
        for fold in range(FOLDS):
            unseen = training.folds == fold
            solution = problem.rows(~unseen).solve(training.weights[~unseen], starts[fold])
            held_out[unseen] = problem.rows(unseen).log_probs(*solution)
            starts[fold] = solution
        loss = float(training.weights @ _cross_entropy(held_out, problem.target))
        # A larger model must gain a little more than chance would give it.
        if best is None or loss < best[0] - 1:
            best = loss, problem, finish, solution, held_out
        if problem.inputs.shape[1] > 1 and loss > previous:
            break  # A weaker penalty would only overfit more.
        previous = loss
    assert best is not None
    _, problem, finish, solution, held_out = best
    return finish(problem.solve(training.weights, solution)), np.exp(held_out)


def _candidates(
    training: Training, votes: bool, hidden: bool
) -> Iterator[tuple[_Problem, Callable[[_Solution], Correction]]]:
    """From the simplest model to the freest, each with what turns its solution into parameters."""
    batch, shared = training.batch, training.batch.classes is not None
    names: list[Signal] = ["loglikelihood"]
    if votes:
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
    projection, origin = np.zeros((0, 0)), np.zeros(0)

    def finish(solution: _Solution) -> Correction:
        weights, matrix = solution
        by_name = dict(zip(names, weights.tolist(), strict=False))
        if means is None or not len(matrix):
            return Correction(weights=by_name)
        bias = matrix[0] + weights[-1] * means
        if len(matrix) == 1:
            return Correction(weights=by_name, bias=bias.tolist())
        head = (projection @ matrix[1:]).astype(np.float32)
        return Correction(weights=by_name, bias=(bias - origin @ head).tolist(), head=head)

    problem = _Problem(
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

    if shared and hidden:
        origin, projection, components = _principal_components(batch.stack("hidden"))
        problem = replace(problem, inputs=np.hstack([ones, components]))
        for strength in _HEAD_PENALTIES:
            penalty = np.array([_BIAS_PENALTY, *[strength] * components.shape[1]])
            yield replace(problem, input_penalty=penalty), finish


def _principal_components(hidden: Floats) -> tuple[Floats, Floats, Floats]:
    """(origin, projection, (hidden − origin) @ projection), of standardised hidden states."""
    from sklearn.utils.extmath import randomized_svd

    origin = hidden.mean(axis=0, dtype=np.float64)
    spread = hidden.std(axis=0)
    spread = np.maximum(spread, 0.1 * np.median(spread) + 1e-6)
    hidden -= origin
    hidden /= spread
    count = min(_COMPONENTS, *hidden.shape)
    _, _, axes = randomized_svd(hidden, count, n_iter=2, random_state=0)
    return origin, axes.T / spread[:, None], hidden @ axes.T
