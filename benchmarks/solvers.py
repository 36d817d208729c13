"""The probe's elastic nets by our solver and by scikit-learn's, in CPU seconds.

python -m benchmarks.solvers PREDICTIONS
"""

from time import process_time

import click
import numpy as np
from sklearn.linear_model import LogisticRegression

from harness_plugin import read_predictions
from harness_plugin.core.batch import Batch
from harness_plugin.methods import FOLDS
from harness_plugin.methods._solvers.logistic import elastic_nets


@click.command()
@click.argument("path", type=click.Path(exists=True, dir_okay=False))
def main(path: str) -> None:
    """Solve as many problems as one fit of the probe does: four penalties, on each fold and on
    all documents. PATH needs gold labels and trajectory features."""
    batch = Batch(list(read_predictions(path)), None)
    wrong = ~batch.right(batch.log_probs.argmax(axis=1))
    x = batch.stack("features").reshape(len(batch), -1)
    x = (x - x.mean(axis=0)) / (x.std(axis=0) + 1e-5)
    seen = np.tile(np.arange(len(x))[:, None] % FOLDS != np.arange(FOLDS + 1), 4).astype(float)
    strengths = np.repeat([8, 3, 1.5, 0.6], FOLDS + 1) * np.sqrt(len(x)) / 2
    l1 = np.tile(strengths, (x.shape[1], 1))

    start = process_time()
    ours = elastic_nets(x, wrong, seen, l1=l1, l2=4 * l1)
    click.echo(f"ours: {process_time() - start:.2f} s")

    start = process_time()
    theirs = [
        LogisticRegression(C=1 / (5 * strength), l1_ratio=0.2, solver="saga", fit_intercept=False)
        .set_params(tol=1e-3, max_iter=5000, random_state=0)
        .fit(x, wrong, sample_weight=weights)
        .coef_[0]
        for strength, weights in zip(strengths, seen.T, strict=True)
    ]
    click.echo(f"scikit-learn: {process_time() - start:.2f} s")
    click.echo(f"largest difference of a coefficient: {np.abs(ours.T - theirs).max():.4f}")


if __name__ == "__main__":
    main()
