"""A multinomial regression in which some weights are shared by all labels, and rows are ragged.
scikit-learn's has neither."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from harness_plugin.core.arrays import Bools, Floats
from harness_plugin.methods._solvers.lbfgs import minimise

# The signals' weights have a standard normal prior around their expected values.
_SIGNAL_PENALTY = 1.0


class Inputs(NamedTuple):
    """Each column has a weight for each label."""

    values: Floats | csr_array
    """(documents, columns)."""
    penalty: float


class Solution(NamedTuple):
    weights: Floats
    """(signals,)."""
    matrices: Sequence[Floats]
    """(columns, width) for each of the inputs."""


@dataclass(frozen=True)
class Multinomial:
    """All arrays are in single precision."""

    signals: Floats
    """(signals, documents, width): each has one weight, for all labels."""
    expected: Floats
    """(signals,): the weights that are taken unless the labels say otherwise."""
    absent: Floats
    """(documents, width): −inf where a label is not offered, else 0."""
    target: Floats
    """(documents, width): each row adds up to 1."""
    document_weights: Floats
    inputs: Sequence[Inputs] = ()

    def parts(self, solution: Solution) -> list[Floats]:
        """What the signals, and then each of the inputs, add to the (documents, width) scores."""
        by_input = (x.values @ m for x, m in zip(self.inputs, solution.matrices, strict=True))
        return [np.tensordot(solution.weights, self.signals, 1), *by_input]

    def log_probs(self, parts: Sequence[Floats]) -> Floats:
        scores = sum(parts, self.absent)
        scores -= scores.max(axis=1, keepdims=True)  # scipy's log_softmax is slower in this loop.
        return scores - np.log(np.exp(scores).sum(axis=1, keepdims=True))

    def loss(self, log_probs: Floats) -> float:
        """Σ weight · cross-entropy."""
        by_row = np.einsum("ij,ij->i", self.target, np.maximum(log_probs, -1e4))
        return -float(self.document_weights @ by_row.astype(np.float64))

    def rows(self, keep: Bools) -> Self:
        return replace(
            self,
            signals=np.ascontiguousarray(self.signals[:, keep]),
            inputs=[Inputs(values[keep], penalty) for values, penalty in self.inputs],
            absent=self.absent[keep],
            target=self.target[keep],
            document_weights=self.document_weights[keep],
        )

    def solve(self, start: Solution | None = None, *, tolerance: float) -> Solution:
        """Minimise the loss + ½ Σ penalty · (value − expected)², to within about `tolerance`.
        `start` may be the solution of a problem with only the first few signals and inputs."""
        count, width = len(self.signals), self.target.shape[1]
        sizes = [count, *(x.values.shape[1] * width for x in self.inputs)]
        penalties = [_SIGNAL_PENALTY, *(x.penalty for x in self.inputs)]
        penalty = np.repeat(np.array(penalties, np.float32), sizes)
        # Dividing by the root of the expected curvature makes L-BFGS need far fewer steps.
        unit = 1 / np.sqrt(self._curvature() + penalty)
        ends, transposed = np.cumsum(sizes[:-1], dtype=int), [x.values.T for x in self.inputs]

        def unpack(values: Floats) -> Solution:
            weights, *matrices = np.split(values, ends)
            return Solution(weights + self.expected, [x.reshape(-1, width) for x in matrices])

        def objective(scaled: Floats) -> tuple[float, Floats]:
            values = scaled * unit
            log_probs = self.log_probs(self.parts(unpack(values)))
            error = self.document_weights[:, None] * (np.exp(log_probs) - self.target)
            by_signal = self.signals.reshape(count, -1) @ error.ravel()
            gradient = np.concatenate([by_signal, *((x @ error).ravel() for x in transposed)])
            pull = penalty * values
            return self.loss(log_probs) + float(pull @ values) / 2, (gradient + pull) * unit

        first = np.zeros_like(unit)
        if start is not None:
            first[: len(start.weights)] = start.weights - self.expected[: len(start.weights)]
            for end, matrix in zip(ends, start.matrices, strict=False):
                first[end : end + matrix.size] = matrix.ravel()
        return unpack(minimise(objective, first / unit, tolerance=tolerance) * unit)

    def _curvature(self) -> Floats:
        """Of the loss along each weight, were every label given its overall share."""
        weights = self.document_weights
        share = weights @ self.target / weights.sum()
        by_signal = (self.signals**2).mean(axis=2) @ weights / 2
        by_input = (np.outer(weights @ x.values**2, share * (1 - share)) for x in self.inputs)
        return np.concatenate([by_signal, *(x.ravel() for x in by_input)], dtype=np.float32)
