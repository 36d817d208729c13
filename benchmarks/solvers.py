"""Our two solvers beside the libraries', in CPU seconds.

python -m benchmarks.solvers PREDICTIONS
"""

from collections.abc import Callable
from time import process_time
from typing import Any
from unittest.mock import patch

import click
import numpy as np
from scipy.optimize import minimize
from sklearn.linear_model import LogisticRegression

from harness_plugin import read_predictions
from harness_plugin.calibration.cross_fitting import training_set
from harness_plugin.core.arrays import Floats
from harness_plugin.core.batch import Batch
from harness_plugin.core.parallel import one_blas_thread
from harness_plugin.core.pool import survey
from harness_plugin.methods import FOLDS, Training
from harness_plugin.methods._fused.selection import fit_correction
from harness_plugin.methods._solvers import lbfgs, multinomial
from harness_plugin.methods._solvers.logistic import elastic_nets


@click.command()
@click.argument("path", type=click.Path(exists=True, dir_okay=False))
def main(path: str) -> None:
    """PATH needs gold labels, trajectory features and hidden states."""
    lines = list(read_predictions(path))
    (pool,) = survey((p, 1) for p in lines)
    training = training_set(pool, lines, np.ones(len(lines)), "robust")
    with one_blas_thread():
        _elastic_nets(training.batch)
        _first_stage(training)


def _timed(name: str, work: Callable[[], Any]) -> Any:
    start = process_time()
    result = work()
    click.echo(f"{name}: {process_time() - start:.2f} s")
    return result


def _elastic_nets(batch: Batch) -> None:
    """As many as one fit of the probe solves: four penalties, on each fold and on all documents."""
    wrong = ~batch.right(batch.log_probs.argmax(axis=1))
    x = batch.stack("features").reshape(len(batch), -1)
    x = (x - x.mean(axis=0)) / (x.std(axis=0) + 1e-5)
    seen = np.tile(np.arange(len(x))[:, None] % FOLDS != np.arange(FOLDS + 1), 4).astype(float)
    strengths = np.repeat([8, 3, 1.5, 0.6], FOLDS + 1) * np.sqrt(len(x)) / 2
    l1 = np.tile(strengths, (x.shape[1], 1))

    def by_saga(strength: float, weights: Floats) -> Floats:
        model = LogisticRegression(C=1 / (5 * strength), l1_ratio=0.2, fit_intercept=False)
        model.set_params(solver="saga", tol=1e-3, max_iter=5000, random_state=0)
        return model.fit(x, wrong, sample_weight=weights).coef_[0]

    ours = _timed("elastic nets, ours", lambda: elastic_nets(x, wrong, seen, l1=l1, l2=4 * l1))
    theirs = _timed("elastic nets, scikit-learn", lambda: list(map(by_saga, strengths, seen.T)))
    click.echo(f"largest difference of a coefficient: {np.abs(ours.T - theirs).max():.4f}")


def _first_stage(training: Training) -> None:
    """Every problem that the first stage of `fused` solves. scipy stops at our value."""
    problems = []

    def recorded(objective: lbfgs.Objective, start: Floats, *, tolerance: float) -> Floats:
        found = lbfgs.minimise(objective, start, tolerance=tolerance)
        problems.append((objective, start, tolerance, objective(found)[0]))
        return found

    def by_scipy(objective: lbfgs.Objective, start: Floats, _: float, value: float) -> None:
        def stop(intermediate_result: Any) -> None:
            if intermediate_result.fun <= value:
                raise StopIteration

        single = lambda x: objective(x.astype(np.float32))  # noqa: E731
        minimize(single, start, jac=True, method="L-BFGS-B", callback=stop, options={"maxcor": 5})

    with patch.object(multinomial, "minimise", recorded):
        fit_correction(training, ["hidden"])
    _timed("L-BFGS, ours", lambda: [lbfgs.minimise(f, x, tolerance=t) for f, x, t, _ in problems])
    _timed("L-BFGS, scipy", lambda: [by_scipy(*problem) for problem in problems])


if __name__ == "__main__":
    main()
