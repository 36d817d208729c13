"""Eleven scale-invariant features per layer, after Eusebi et al. (arXiv 2605.22864).

m_ℓ is what layer ℓ's MLP adds to the residual stream, s_ℓ = m_1 + … + m_ℓ, n_ℓ = ‖m_ℓ‖,
N = Σ n_ℓ and u = s_L / ‖s_L‖. Before the first layer m_0 = s_0 = 0. The closed forms are ours.
"""

import numpy as np

from harness_plugin.core.arrays import Floats

FEATURES = (
    "update share",
    "cumulative share",
    "consecutive cosine",
    "curvature",
    "update-state alignment",
    "direction to final",
    "update to final",
    "signed support",
    "contradictory support",
    "orthogonal drift",
    "cumulative coherence",
)


def features(gram: Floats) -> Floats:
    """From gram[..., i, j] = m_i·m_j to (..., layers, 11). A ratio over a zero length is 0."""
    gram = np.asarray(gram, dtype=np.float64)
    m_dot_s = gram.cumsum(axis=-1)
    s_dot_s = m_dot_s.cumsum(axis=-2)

    n = _root(_diagonal(gram))
    n_before = _after_zero(n[..., :-1])
    path = n.cumsum(axis=-1)
    total = path[..., -1:]
    s = _root(_diagonal(s_dot_s))
    final = s[..., -1:]
    m_dot_previous = _after_zero(_diagonal(gram, -1))
    m_dot_u = _ratio(m_dot_s[..., -1], final)

    columns = (
        _ratio(n, total),
        _ratio(path, total),
        _ratio(m_dot_previous, n * n_before),
        _ratio(_root(n**2 + n_before**2 - 2 * m_dot_previous), n + n_before),
        _ratio(_after_zero(_diagonal(m_dot_s, -1)), n * _after_zero(s[..., :-1])),
        _ratio(s_dot_s[..., -1], s * final),
        _ratio(m_dot_u, n),
        _ratio(m_dot_u, final),
        _ratio(np.maximum(0, -m_dot_u), total),
        _ratio(_root(n**2 - m_dot_u**2), n),
        _ratio(s, path),
    )
    return np.stack(columns, axis=-1)


def _diagonal(matrices: Floats, offset: int = 0) -> Floats:
    return np.diagonal(matrices, offset, axis1=-2, axis2=-1)


def _after_zero(values: Floats) -> Floats:
    return np.concatenate([np.zeros((*values.shape[:-1], 1)), values], axis=-1)


def _root(squares: Floats) -> Floats:
    return np.sqrt(np.maximum(squares, 0))


def _ratio(top: Floats, bottom: Floats) -> Floats:
    return np.divide(top, bottom, out=np.zeros(top.shape), where=bottom > 0)
