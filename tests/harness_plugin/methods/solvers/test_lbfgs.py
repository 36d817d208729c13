import numpy as np
import pytest

from harness_plugin.methods import LeftOut
from harness_plugin.methods._solvers.lbfgs import minimise


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("steepness", [1, 1000])
def test_it_finds_the_bottom_of_a_bowl(seed, steepness):
    random = np.random.default_rng(seed)
    root = random.normal(size=(30, 20))
    hessian, bottom = steepness * (root.T @ root / 30 + 0.05 * np.eye(20)), random.normal(size=20)

    def bowl(x):
        gradient = hessian @ (x - bottom)
        return gradient @ (x - bottom) / 2, gradient

    assert minimise(bowl, np.zeros(20), tolerance=1e-12) == pytest.approx(bottom, abs=1e-4)


@pytest.mark.parametrize("value", [np.sum, lambda x: np.nan])
def test_an_objective_without_a_bottom_leaves_the_method_out(value):
    with pytest.raises(LeftOut, match="did not converge"):
        minimise(lambda x: (value(x), np.ones(2)), np.zeros(2), tolerance=1e-6)
