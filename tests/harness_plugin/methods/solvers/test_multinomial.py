import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from harness_plugin.methods._solvers.multinomial import Inputs, Multinomial


@pytest.mark.parametrize("store", [np.asarray, csr_array])
def test_it_matches_scikit_learn_where_that_applies(store):
    random = np.random.default_rng(0)
    x = random.normal(size=(300, 5)).astype(np.float32)
    gold = np.array([random.choice(3, p=softmax(row[:3].astype(float))) for row in x])
    weights = random.uniform(0.5, 2, 300)
    problem = Multinomial(
        signals=np.zeros((1, 300, 3), np.float32),
        expected=np.ones(1, np.float32),
        inputs=[Inputs(x[:, :2], 4), Inputs(store(x[:, 2:]), 4)],
        document_weights=weights.astype(np.float32),
        absent=np.zeros((300, 3), np.float32),
        target=np.eye(3, dtype=np.float32)[gold],
    )
    reference = LogisticRegression(C=0.25, fit_intercept=False, tol=1e-8).fit(x, gold, weights)
    ours = np.exp(problem.log_probs(problem.parts(problem.solve(tolerance=1e-3))))
    np.testing.assert_allclose(ours, reference.predict_proba(x), atol=0.01)
