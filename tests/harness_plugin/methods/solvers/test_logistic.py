import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from harness_plugin.methods import LeftOut
from harness_plugin.methods._solvers import logistic


@pytest.fixture(scope="module")
def data():
    random = np.random.default_rng(0)
    x = random.normal(size=(400, 8)) + random.normal(size=(400, 1))
    outcome = random.random(400) < expit(x[:, 0] - x[:, 1] / 2 - 1)
    return x, np.column_stack([x, np.ones(400)]), outcome, random.uniform(0.2, 3, 400)


def test_ridge_matches_scikit_learn(data):
    x, design, outcome, weights = data
    reference = LogisticRegression(C=0.2, tol=1e-10).fit(x, outcome, sample_weight=weights)
    penalty = np.array([5.0] * 8 + [1e-9])
    ours = logistic.ridge(design, outcome, weights, penalty=penalty, prior=np.zeros(9))
    assert ours == pytest.approx([*reference.coef_[0], *reference.intercept_], abs=1e-4)


def test_ridge_stays_finite_on_one_outcome(data):
    _, design, outcome, weights = data
    fitted = logistic.ridge(
        design, np.ones_like(outcome), weights, penalty=np.full(9, 0.05), prior=np.zeros(9)
    )
    assert 0.99 < expit(design @ fitted).min() < 1


@pytest.mark.parametrize("seed", range(40))
def test_ridge_converges_on_separable_outcomes_and_wild_scales(seed):
    random = np.random.default_rng(seed)
    n, width = random.choice([25, 60, 2000]), random.integers(2, 12)
    x = (random.normal(size=(n, width)) + random.normal(size=width) * 3) * random.uniform(0, 8)
    x[:, 0] = 1
    outcome = x[:, 1] + random.choice([0, 5]) * random.normal(size=n) > np.median(x[:, 1])
    weights, prior = random.exponential(size=n), np.eye(width)[1]
    penalty = random.choice([0.05, 1, 1e4], width)
    fitted = logistic.ridge(x, outcome, weights, penalty=penalty, prior=prior)
    pull = x.T @ (weights * (outcome - expit(x @ fitted)))
    assert pull == pytest.approx(penalty * (fitted - prior), abs=1e-4 * n)


def test_the_intercept_makes_the_mean_probability_right(data):
    x, _, outcome, weights = data
    shifted = expit(x[:, 0] + 9 + logistic.intercept(x[:, 0] + 9, outcome, weights))
    assert weights @ shifted == pytest.approx(weights @ outcome, rel=0.005)


def test_a_solver_that_runs_out_of_steps_leaves_its_method_out(data, monkeypatch):
    _, design, outcome, weights = data
    monkeypatch.setattr(logistic, "_MAX_STEPS", 2)
    with pytest.raises(LeftOut, match="did not converge"):
        logistic.elastic_nets(
            design, outcome, weights[:, None], l1=np.ones((9, 1)), l2=np.ones((9, 1))
        )


def test_each_elastic_net_matches_scikit_learn(data):
    x, design, outcome, weights = data
    both = np.column_stack([weights, weights * (np.arange(400) % 5 > 0)])
    penalised = np.array([1.0] * 8 + [0])[:, None]
    strengths = np.array([10.0, 40.0])
    ours = logistic.elastic_nets(
        design, outcome, both, l1=penalised * strengths * 0.7, l2=penalised * strengths * 0.3
    )
    for column, strength in enumerate(strengths):
        reference = LogisticRegression(
            C=1 / strength, l1_ratio=0.7, solver="saga", tol=1e-8, max_iter=5000, random_state=0
        ).fit(x, outcome, sample_weight=both[:, column])
        expected = [*reference.coef_[0], *reference.intercept_]
        assert ours[:, column] == pytest.approx(expected, abs=0.005)
    assert (ours[:-1, 1] == 0).sum() >= 4
