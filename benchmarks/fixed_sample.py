"""How often `fit`'s guarantee is false, on a population whose true rates are known.

python -m benchmarks.fixed_sample
"""

import click
import numpy as np
from scipy.special import expit

from harness_plugin.calibration.guarantee import prove
from harness_plugin.calibration.limits import Limits
from harness_plugin.calibration.risk_control.fixed_sample import Sample
from harness_plugin.calibration.rules import Scores
from harness_plugin.core.arrays import Floats

CASES = (
    Limits(max_error=0.05),
    Limits(max_miss={"harmful": 0.25}),
    Limits(max_error=0.03, max_miss={"harmful": 0.25}),
)


def scores_of(said: Floats) -> Scores:
    return Scores(
        labels=("fine", "harmful"),
        answers=np.column_stack([said <= 0.5, said > 0.5]),
        confidence=np.maximum(said, 1 - said),
        forced=np.zeros(len(said), bool),
        chances={"harmful": said},
        calibrated=False,
    )


@click.command()
@click.option("--runs", default=500, show_default=True)
@click.option("--labels", default=1000, show_default=True)
def main(runs: int, labels: int) -> None:
    """The model is noisy, biased and overconfident."""
    random = np.random.default_rng(0)
    odds = random.normal(-4, 2.5, 20_000)
    chance, said = expit(odds), expit(1.3 * (odds + random.normal(0, 1.2, len(odds))) + 1)
    everything = scores_of(said)
    for limits in CASES:
        false, accepted = 0, 0.0
        for rows in random.integers(len(odds), size=(runs, labels)):
            harmful = random.random(labels) < chance[rows]
            test = Sample(scores_of(said[rows]), np.column_stack([~harmful, harmful]))
            if found := prove(test, limits, ()):
                passes = everything.first_accepting([found.rule]) == 0
                error = np.where(said > 0.5, 1 - chance, chance)[passes].mean()
                missed = chance[passes & (said <= 0.5)].sum() / chance.sum()
                false += any((missed if x.label else error) > x.share for x in limits.each())
                accepted += passes.mean()
        options = " ".join(limit.option for limit in limits.each())
        click.echo(f"{options}: false in {false / runs:.1%}, accepting {accepted / runs:.0%}")


if __name__ == "__main__":
    main()
