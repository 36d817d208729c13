"""A multinomial regression in which some weights are shared by all labels, and rows are ragged.
scikit-learn's has neither."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize

from harness_plugin.core.arrays import Bools, Floats
from harness_plugin.methods._shared.base import check_converged

# In single precision, and with every curvature scaled to about 1, more exactness changes no answer.
_OPTIONS = {"maxiter": 1000, "maxcor": 6, "ftol": 1e-5, "gtol": 0.02}


class Solution(NamedTuple):
    weights: Floats
    """(signals,)."""
    matrix: Floats
    """(inputs, width)."""


@dataclass(frozen=True)
class Multinomial:
    signals: Floats
    """(signals, documents, width): each has one weight, for all labels."""
    inputs: Floats
    """(documents, inputs): each has a weight for each label."""
    signal_penalty: Floats
    """(signals,): pulls the first weight toward 1, and the others toward 0. Doubtful texts all
    have much the same log-likelihoods, so their labels say little about that first weight."""
    input_penalty: Floats
    absent: Floats
    """(documents, width): −inf where a label is not offered, else 0."""
    target: Floats
    """(documents, width): each row adds up to 1."""

    def log_probs(self, solution: Solution) -> Floats:
        scores = np.tensordot(solution.weights, self.signals, 1) + self.inputs @ solution.matrix
        scores += self.absent
        scores -= scores.max(axis=1, keepdims=True)  # scipy's log_softmax is slower in this loop.
        return scores - np.log(np.exp(scores).sum(axis=1, keepdims=True))

    def cross_entropy(self, log_probs: Floats) -> Floats:
        return -(self.target * np.maximum(log_probs, -1e4)).sum(axis=1)

    def rows(self, keep: Bools) -> Self:
        return replace(
            self,
            signals=np.ascontiguousarray(self.signals[:, keep]),
            inputs=self.inputs[keep],
            absent=self.absent[keep],
            target=self.target[keep],
        )

    def solve(self, document_weights: Floats, start: Solution | None = None) -> Solution:
        """Minimise Σ weight · cross-entropy + ½ Σ penalty · (value − prior)². `start` may be the
        solution of a problem with only the first few signals and inputs."""
        count, width = len(self.signals), self.target.shape[1]
        weight = document_weights.astype(np.float32)[:, None]
        penalty = np.concatenate([self.signal_penalty, np.repeat(self.input_penalty, width)])
        # Dividing by the root of the expected curvature makes L-BFGS need far fewer steps.
        share = (weight * self.target).sum(axis=0) / weight.sum()
        by_input = np.outer(weight[:, 0] @ self.inputs**2, share * (1 - share))
        by_signal = (weight * self.signals**2).sum(axis=(1, 2)) / width / 2
        unit = 1 / np.sqrt(np.concatenate([by_signal, by_input.ravel()]) + penalty)

        def unpack(scaled: Floats) -> Solution:
            values = (scaled * unit).astype(np.float32)
            return Solution(values[:count], values[count:].reshape(-1, width))

        def objective(scaled: Floats) -> tuple[float, Floats]:
            log_probs = self.log_probs(unpack(scaled))
            error = weight * (np.exp(log_probs) - self.target)
            gradient = np.concatenate(
                [np.tensordot(self.signals, error, 2), (self.inputs.T @ error).ravel()]
            )
            values = scaled * unit
            values[0] -= 1
            loss = document_weights @ self.cross_entropy(log_probs) + penalty @ values**2 / 2
            return float(loss), (gradient + penalty * values) * unit

        first = np.zeros(len(unit))
        if start is not None:
            first[: len(start.weights)] = start.weights
            first[count : count + start.matrix.size] = start.matrix.ravel()
        best = minimize(objective, first / unit, jac=True, method="L-BFGS-B", options=_OPTIONS)
        check_converged(best.success)
        return unpack(best.x)
