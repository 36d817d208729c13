"""The metrics. Each takes `weights` of shape (..., documents) and returns (...), so that one call
scores many bootstrap resamples. Where a metric is undefined it is NaN."""

import numpy as np
from scipy.special import digamma

from harness_plugin.core.arrays import Bools, Floats, Ints

BINS = 15


def mean(values: Floats | Bools, weights: Floats) -> Floats:
    return _ratio(weights @ values, weights.sum(axis=-1))


def brier(confidence: Floats, right: Bools, weights: Floats) -> Floats:
    return mean((confidence - right) ** 2, weights)


def equal_width_bins(confidence: Floats) -> Ints:
    """Bin b is (b/15, (b+1)/15], and the first also holds 0."""
    return np.searchsorted(np.arange(1, BINS) / BINS, confidence)


def equal_mass_bins(confidence: Floats) -> Ints:
    """Equal confidences always share a bin."""
    edges = np.quantile(confidence, np.arange(1, BINS) / BINS, method="inverted_cdf")
    return np.searchsorted(edges, confidence)


def ece(confidence: Floats, right: Bools, weights: Floats) -> Floats:
    return _binned_gap(equal_width_bins(confidence), confidence - right, weights)


def equal_mass_ece(confidence: Floats, right: Bools, weights: Floats) -> Floats:
    return _binned_gap(equal_mass_bins(confidence), confidence - right, weights)


def auroc(score: Floats, positive: Bools, weights: Floats) -> Floats:
    """The chance that a positive outscores a negative; a tie counts half."""
    hits, misses = _by_falling_score(score, positive, weights)
    above = hits.cumsum(axis=-1) - hits / 2
    return _ratio((above * misses).sum(axis=-1), hits.sum(axis=-1) * misses.sum(axis=-1))


def aurc(confidence: Floats, right: Bools, weights: Floats) -> Floats:
    """The mean over k of the error rate among the k most confident, averaged over tie orders.

    After a documents with E errors, a tie of m documents with error rate r adds
    Σ (E + r·j) / (a + j) over j = 1…m, which is m·r + (E − r·a)(ψ(a + m + 1) − ψ(a + 1)).
    """
    hits, misses = _by_falling_score(confidence, right, weights)
    size = hits + misses
    seen = size.cumsum(axis=-1)
    rate = misses / np.where(size > 0, size, 1)
    harmonic = np.diff(digamma(seen + 1), axis=-1, prepend=digamma(1))
    risk = misses + (misses.cumsum(axis=-1) - rate * seen) * harmonic
    return _ratio(risk.sum(axis=-1), seen[..., -1])


def macro_f1(chosen: Bools, gold: Bools, weights: Floats) -> Floats:
    """From (documents, labels) indicators, over the labels that are chosen or gold at all."""
    both = weights @ (chosen.astype(np.float32) + gold)
    f1 = 2 * (weights @ (chosen & gold)) / np.where(both > 0, both, 1)
    return _ratio(f1.sum(axis=-1), (both > 0).sum(axis=-1))


def best_for_f1(scores: Floats) -> Bools:
    """(documents, labels): each label goes to its highest scores, as far down as gives the best F1
    if the scores are true probabilities. No gold label enters."""
    falling = -np.sort(-scores, axis=0)
    given = np.arange(1, len(scores) + 1)[:, None]
    expected = 2 * falling.cumsum(axis=0) / (given + scores.sum(axis=0))
    return (scores >= falling[expected.argmax(axis=0), np.arange(scores.shape[1])]) & (scores > 0)


def class_auroc(probs: Floats, gold: Bools, weights: Floats) -> Floats:
    """Each label's probability as a detector of that label, averaged where it is defined."""
    areas = np.array([auroc(p, g, weights) for p, g in zip(probs.T, gold.T, strict=True)])
    return _ratio(np.nansum(areas, axis=0), np.isfinite(areas).sum(axis=0))


def risk_coverage(confidence: Floats, right: Bools, weights: Floats) -> tuple[Floats, Floats]:
    """At each distinct confidence, highest first: the share accepted and its error rate."""
    hits, misses = _by_falling_score(confidence, right, weights)
    accepted = (hits + misses).cumsum()
    return accepted / accepted[-1], misses.cumsum() / accepted


def _binned_gap(bins: Ints, gap: Floats, weights: Floats) -> Floats:
    by_bin = weights @ (np.eye(BINS)[bins] * gap[:, None])
    return _ratio(np.abs(by_bin).sum(axis=-1), weights.sum(axis=-1))


def _by_falling_score(score: Floats, positive: Bools, weights: Floats) -> tuple[Floats, Floats]:
    """The weight of positives and of negatives at each distinct score."""
    order = np.argsort(-score, kind="stable")
    starts = np.flatnonzero(np.diff(score[order], prepend=np.inf))
    ranked = np.take(weights, order, axis=-1)
    hits, misses = ranked * positive[order], ranked * ~positive[order]
    if len(starts) == len(order):
        return hits, misses
    return np.add.reduceat(hits, starts, axis=-1), np.add.reduceat(misses, starts, axis=-1)


def _ratio(top: Floats, bottom: Floats) -> Floats:
    return np.divide(top, bottom, out=np.full(np.shape(top), np.nan), where=bottom > 0)
