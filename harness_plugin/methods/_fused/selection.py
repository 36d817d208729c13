"""Fits the first stage of `fused`, which grows with the data.

Cross-validation chooses among the log-likelihoods alone, all signals with a bias per label, and
those with heads on the hidden state and the text. The heads are fitted at one strength, and then
scaled or dropped by held-out labels, which does nearly as well as trying many strengths.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from harness_plugin.core.arrays import Floats, Ints
from harness_plugin.core.batch import Batch
from harness_plugin.methods import FOLDS, Training
from harness_plugin.methods._fused.correction import Correction, Signal, signal
from harness_plugin.methods._fused.ngrams import TextHead, frequent_ngrams, hashed_ngrams
from harness_plugin.methods._solvers.multinomial import Inputs, Multinomial, Solution

# For inputs whose rows have a mean square length of 1. They were chosen on GoEmotions and Civil
# Comments training and validation data, where half or twice as much does about as well.
_BIAS_PENALTY, _HIDDEN_PENALTY, _TEXT_PENALTY = 1.0, 0.5, 0.25
# The head sees this many principal components, so that wide models cost no more to fit.
_COMPONENTS = 128
# So many documents are enough to find those components, and to cross-validate on fewer folds.
_MANY_DOCUMENTS, _FEWER_FOLDS = 1500, 3
# In nats of held-out loss. A freer model must gain more than chance would give it.
_MIN_GAIN = 1
# How near a solver comes to the least loss: in nats, and with heads as a share of the loss. Going
# nearer only fits noise.
_TOLERANCE, _HEAD_TOLERANCE = 0.02, 1e-3


@dataclass(frozen=True)
class _HiddenHead:
    """Its inputs are (hidden − origin) @ projection."""

    inputs: Inputs
    origin: Floats
    projection: Floats

    def added(self, correction: Correction, matrix: Floats) -> Correction:
        head = (self.projection @ matrix).astype(np.float32)
        bias = (np.array(correction.bias) - self.origin @ head).tolist()
        return correction.model_copy(update={"head": head, "bias": bias})


@dataclass(frozen=True)
class _TextHead:
    """Its inputs are the n-grams with these hashes, each multiplied by its scale."""

    inputs: Inputs
    hashes: Ints
    scale: Floats

    def added(self, correction: Correction, matrix: Floats) -> Correction:
        text = TextHead(hashes=self.hashes.astype(float), weights=self.scale[:, None] * matrix)
        return correction.model_copy(update={"text": text})


@dataclass(frozen=True)
class _Tried:
    """A problem, solved without each fold in turn."""

    problem: Multinomial
    tolerance: float
    solutions: list[Solution]
    parts: Floats
    """(parts, documents, width): each document's `Multinomial.parts` by the fit without it."""
    scales: Floats
    """(parts,) by which they are multiplied."""

    def log_probs(self) -> Floats:
        return self.problem.log_probs([np.tensordot(self.scales, self.parts, 1)])

    def loss(self) -> float:
        return self.problem.loss(self.log_probs())


class Selected(NamedTuple):
    correction: Correction
    held_out: Floats
    """Each document's probabilities from a correction that did not see it."""
    text_share: float
    """How much of its gain over the labels' shares the n-grams would give without the model."""


def fit_correction(training: Training, fields: Collection[str]) -> Selected:
    """Labels without an example take no part: there is nothing to learn about them."""
    batch, shared = training.batch, training.batch.classes is not None
    names: list[Signal] = ["loglikelihood"]
    if "votes" in fields:
        names.append("semantic")
    if not shared:
        names.append("per_character")
    tables = [signal(name, batch) for name in names]
    if shared:
        # The mean distribution needs no labels, and tells the bias of a label that few have chosen.
        means = np.log(np.maximum(training.pool.label_means(), 1e-9))
        tables.append(np.broadcast_to(means, tables[0].shape))
    folds = training.folds(FOLDS if len(batch) < _MANY_DOCUMENTS else _FEWER_FOLDS)

    tried = [_cross_validate(_problem(training, tables[:1]), folds, _TOLERANCE)]
    bias = [Inputs(np.ones((len(batch), 1), np.float32), _BIAS_PENALTY)] if shared else []
    problem = _problem(training, tables, bias)
    tried.append(_cross_validate(problem, folds, _TOLERANCE, tried[-1]))
    heads = _heads(batch, fields) if shared else []
    if heads:
        problem = replace(problem, inputs=[*bias, *(head.inputs for head in heads)])
        tolerance = max(_HEAD_TOLERANCE * tried[-1].loss(), _TOLERANCE)
        tried.append(_rescaled(_cross_validate(problem, folds, tolerance, tried[-1])))
    losses = [x.loss() for x in tried]
    best = next(x for x, loss in zip(tried, losses, strict=True) if loss <= min(losses) + _MIN_GAIN)

    weights, matrices = best.problem.solve(_mean(best.solutions), tolerance=best.tolerance)
    weights = weights * best.scales[0]
    matrices = [matrix * scale for matrix, scale in zip(matrices, best.scales[1:], strict=True)]
    correction = Correction(
        weights=dict(zip(names, weights.tolist(), strict=False)),
        bias=(matrices[0][0] + weights[-1] * means).tolist() if matrices else None,
    )
    for head, matrix in zip(heads, matrices[1:], strict=False):
        if matrix.any():
            correction = head.added(correction, matrix)
    held_out = np.exp(best.log_probs(), dtype=np.float64)
    return Selected(correction, held_out, _text_share(best) if correction.text else 0)


def _text_share(tried: _Tried) -> float:
    problem = tried.problem
    counts = problem.document_weights @ problem.target + 1e-3
    shares = np.broadcast_to(np.log(counts / counts.mean()), problem.target.shape)
    signals, expected = np.array([shares, tried.parts[-1]], np.float32), np.ones(2, np.float32)
    alone = replace(problem, signals=signals, expected=expected, inputs=())
    text = alone.loss(alone.log_probs(alone.parts(alone.solve(tolerance=_TOLERANCE))))
    constant = problem.loss(problem.log_probs([shares]))
    return (constant - text) / max(constant - tried.loss(), _MIN_GAIN)


def _problem(
    training: Training, tables: list[Floats], inputs: Sequence[Inputs] = ()
) -> Multinomial:
    """The first signal's weight is expected to be 1. Doubtful texts all have much the same
    log-likelihoods, so their labels say little about that weight."""
    batch = training.batch
    offered = batch.offered & batch.gold.any(axis=0) if batch.classes else batch.offered
    signals = np.array(tables, np.float32) * offered
    signals -= signals.sum(axis=2, keepdims=True) / offered.sum(axis=1, keepdims=True)
    return Multinomial(
        signals=signals * offered,
        expected=np.eye(len(tables), dtype=np.float32)[0],
        absent=np.where(offered, 0, -np.inf).astype(np.float32),
        target=(batch.gold / batch.gold.sum(axis=1, keepdims=True)).astype(np.float32),
        document_weights=training.weights.astype(np.float32),
        inputs=inputs,
    )


def _cross_validate(
    problem: Multinomial, folds: Ints, tolerance: float, simpler: _Tried | None = None
) -> _Tried:
    """A fold starts from the simpler fit without the same fold. Another fold's fit would be
    nearer, but has seen its labels, and a solver that stops early would not forget them."""
    parts = np.empty((1 + len(problem.inputs), *problem.target.shape), np.float32)
    solutions = []
    for fold in range(folds.max() + 1):
        start = simpler.solutions[fold] if simpler else None
        solutions.append(problem.rows(folds != fold).solve(start, tolerance=tolerance))
        parts[:, folds == fold] = problem.rows(folds == fold).parts(solutions[-1])
    return _Tried(problem, tolerance, solutions, parts, np.ones(len(parts), np.float32))


def _rescaled(tried: _Tried) -> _Tried:
    """With the scales that suit the held-out labels, and 0 for a head that gains too little."""
    # The signals and the bias were fitted to suit each other, so they share a scale.
    signals = np.array([tried.parts[0] + tried.parts[1], *tried.parts[2:]])

    def using(kept: Floats) -> _Tried:
        problem = replace(
            tried.problem, signals=signals * kept[:, None, None], expected=kept, inputs=()
        )
        scales = problem.solve(tolerance=_TOLERANCE).weights
        return replace(tried, scales=np.concatenate([scales[:1], scales]))

    kept = np.ones(len(signals), np.float32)
    best = using(kept)
    for head in range(1, len(signals)):
        fewer = kept * (np.arange(len(kept)) != head)
        without = using(fewer)
        # Held-out scores of noise lean the wrong way, which a scale below 0 would take for a gain.
        if best.scales[1 + head] <= 0 or without.loss() <= best.loss() + _MIN_GAIN:
            kept, best = fewer, without
    return best


def _mean(solutions: Sequence[Solution]) -> Solution:
    by_input = zip(*(x.matrices for x in solutions), strict=True)
    weights = np.mean([x.weights for x in solutions], axis=0)
    return Solution(weights, [np.mean(matrices, axis=0) for matrices in by_input])


def _heads(batch: Batch, fields: Collection[str]) -> list[_HiddenHead | _TextHead]:
    heads: list[_HiddenHead | _TextHead] = []
    if "hidden" in fields:
        heads.append(_hidden_head(batch.stack("hidden")))
    hashes, scale = frequent_ngrams(batch)
    if len(hashes):
        ngrams = hashed_ngrams(batch)[:, hashes]
        scale /= np.sqrt((ngrams**2 @ scale**2).mean())
        ngrams.data *= scale[ngrams.indices]
        heads.append(_TextHead(Inputs(ngrams, _TEXT_PENALTY), hashes, scale))
    return heads


def _hidden_head(hidden: Floats) -> _HiddenHead:
    """On the principal components of the standardised hidden states. They are partly whitened,
    so that the first few do not drown the others."""
    from sklearn.utils.extmath import randomized_svd  # It takes a second to import.

    origin = hidden.mean(axis=0, dtype=np.float64)
    hidden -= origin
    spread = np.sqrt(np.einsum("ij,ij->j", hidden, hidden) / len(hidden))
    spread = np.maximum(spread, 0.1 * np.median(spread) + 1e-6)
    hidden /= spread
    sample = hidden[:_MANY_DOCUMENTS]
    count = min(_COMPONENTS, *sample.shape)
    _, sizes, axes = randomized_svd(sample, count, n_iter=1, random_state=0)
    projection = axes.T / np.sqrt(sizes + 1e-3 * sizes[0] + 1e-6)
    components = hidden @ projection
    length = np.sqrt((components**2).sum(axis=1).mean()) + 1e-6
    inputs = Inputs(components / length, _HIDDEN_PENALTY)
    return _HiddenHead(inputs, origin, projection / length / spread[:, None])
