from math import sqrt

import numpy as np
import pytest

from harness_plugin.core.trajectory_features import FEATURES, features


def of_writes(writes):
    writes = np.asarray(writes, float)
    return features(writes @ np.swapaxes(writes, -1, -2))


# m = (3, 4), (0, −2), (1, −2), so s = (3, 4), (3, 2), (4, 0), u = (1, 0) and n = 5, 2, √5.
N = 7 + sqrt(5)
BY_HAND = {
    "update share": [5 / N, 2 / N, sqrt(5) / N],
    "cumulative share": [5 / N, 7 / N, 1],
    "consecutive cosine": [0, -0.8, 2 / sqrt(5)],
    "curvature": [1, sqrt(45) / 7, 1 / (2 + sqrt(5))],
    "update-state alignment": [0, -0.8, -1 / sqrt(65)],
    "direction to final": [0.6, 3 / sqrt(13), 1],
    "update to final": [0.6, 0, 1 / sqrt(5)],
    "signed support": [0.75, 0, 0.25],
    "contradictory support": [0, 0, 0],
    "orthogonal drift": [0.8, 1, 2 / sqrt(5)],
    "cumulative coherence": [1, sqrt(13) / 7, 4 / N],
}


@pytest.mark.parametrize("name", FEATURES)
def test_a_case_worked_by_hand(name):
    computed = of_writes([[3, 4], [0, -2], [1, -2]])[:, FEATURES.index(name)]
    assert computed == pytest.approx(BY_HAND[name], abs=1e-12)


def test_a_write_against_the_final_direction_contradicts():
    computed = of_writes([[3, 0], [-1, 0]])
    assert computed[:, FEATURES.index("contradictory support")] == pytest.approx([0, 0.25])
    assert computed[:, FEATURES.index("signed support")] == pytest.approx([1.5, -0.5])


@pytest.mark.parametrize("scale", [1e-12, 1e-3, 7, 1e12])
def test_scaling_all_writes_changes_nothing(scale):
    writes = np.random.default_rng(0).normal(size=(4, 12, 20))
    np.testing.assert_allclose(of_writes(scale * writes), of_writes(writes), atol=1e-9)


def test_each_document_of_a_batch_stands_alone():
    writes = np.random.default_rng(1).normal(size=(2, 3, 5, 8))
    assert of_writes(writes).shape == (2, 3, 5, 11)
    np.testing.assert_allclose(of_writes(writes)[1, 2], of_writes(writes[1, 2]))


@pytest.mark.parametrize(
    "writes", [[[0, 0], [0, 0]], [[1, 2], [-1, -2]], [[1, 1]], [[0, 0], [1, 0]]]
)
def test_degenerate_writes_give_finite_features(writes):
    assert np.isfinite(of_writes(writes)).all()
