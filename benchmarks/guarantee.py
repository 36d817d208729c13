"""How often `fit --max-error` breaks its promise, and how much it accepts.

python -m benchmarks.guarantee simulate
python -m benchmarks.guarantee splits PREDICTIONS...
"""

from collections.abc import Iterator, Sequence

import click
import numpy as np
from scipy.special import expit

from harness_plugin.calibration.calibrator import Fit
from harness_plugin.calibration.fitting import Goal, guaranteed_fit
from harness_plugin.calibration.merging import GoldLabel
from harness_plugin.calibration.predicting import predict
from harness_plugin.core.arrays import Floats
from harness_plugin.core.batch import Batch
from harness_plugin.core.pool import survey
from harness_plugin.core.records import Evidence, Prediction
from harness_plugin.core.settings import Settings
from harness_plugin.files.predictions_file import read_predictions

LABELS = ["fine", "toxic"]
DESIGNS = ("fully labelled", "queue")
REVIEW_RATE = 0.1


@click.group()
def main() -> None:
    """The guarantee, checked where the true risk is known and on real predictions."""


@main.command()
@click.option("--draws", default=500, show_default=True, help="For each of the two designs.")
@click.option("--max-error", default=0.05, show_default=True)
def simulate(draws: int, max_error: float) -> None:
    """Draw texts from a population in which each one's chance of being toxic is known.

    The model is noisy, biased and overconfident, and is sure that 2% of the texts are fine which
    are toxic as often as not. No doubtful label shows that; only the audit sample can.
    """
    random, size = np.random.default_rng(0), 20_000
    truth = random.normal(-4, 3.2, size)
    said = 2.5 * (truth + random.normal(0, 1, size)) + 2
    toxic = np.where((said < -4) & (random.random(size) < 0.027), 0.5, expit(truth))
    lines = [_text(i, score) for i, score in enumerate(said)]
    population = Batch(lines, LABELS)
    doubtful = np.abs(said) < np.quantile(np.abs(said), REVIEW_RATE)

    def labels(design: str) -> Iterator[GoldLabel]:
        texts, audit_rate = (4000, 0.2) if design == "queue" else (1000, 1)
        for i in random.integers(size, size=texts):
            audited = random.random() < audit_rate
            if audited or doubtful[i]:
                update = {
                    "id": str(random.random()),
                    "gold": [LABELS[int(random.random() < toxic[i])]],
                }
                weight = 1 if doubtful[i] else 1 / audit_rate
                yield GoldLabel(lines[i].model_copy(update=update), weight, audited)

    chance = np.column_stack([1 - toxic, toxic])
    _header("True")
    for design in DESIGNS:
        fits = (_fit(list(labels(design)), max_error) for _ in range(draws))
        _row(design, [_accepted(fit, population, chance) for fit in fits], max_error)


@main.command()
@click.argument("files", nargs=-1, required=True)
@click.option("--repeats", default=100, show_default=True)
@click.option("--max-error", default=0.05, show_default=True)
@click.option("--size", default=2000, show_default=True, help="Texts on the side that is fitted.")
def splits(files: Sequence[str], repeats: int, max_error: float, size: int) -> None:
    """Fit on a random part of labelled predictions, and count errors on the rest.

    The rest is a sample too, so its error rate exceeds the limit more often than the true one.
    """
    random = np.random.default_rng(0)
    everything = [p for path in files for p in read_predictions(path)]
    audit_rate = 0.4

    def outcome(design: str) -> tuple[float, float]:
        order = random.permutation(len(everything))
        seen = [everything[i].model_copy(update={"id": str(random.random())}) for i in order[:size]]
        rest = Batch([everything[i] for i in order[size:]], everything[0].labels)
        labels = [GoldLabel(p, 1, True) for p in seen]
        if design == "queue":
            routed = predict(seen, Settings(methods=("softmax",), audit_rate=audit_rate))
            asked = [p for p in routed.predictions if p.route == "review"]
            labels = [GoldLabel(p, 1 / (p.review_probability or 1), bool(p.audit)) for p in asked]
        return _accepted(_fit(labels, max_error), rest, rest.gold.astype(float))

    _header("Observed")
    for design in DESIGNS:
        _row(design, [outcome(design) for _ in range(repeats)], max_error)


def _text(number: int, score: float) -> Prediction:
    evidence = Evidence(loglikelihoods=np.array([0, score]))
    fields = {"task": "simulated", "id": "", "labels": LABELS, "label": "", "confidence": 0}
    return Prediction.model_validate(fields | {"text": str(number), "evidence": evidence})


def _fit(labels: list[GoldLabel], max_error: float) -> Fit:
    (pool,) = survey((label.prediction, label.weight) for label in labels)
    return guaranteed_fit(pool, labels, Goal(max_error)).fit


def _accepted(fit: Fit, texts: Batch, chance_right: Floats) -> tuple[float, float]:
    """The share of `texts` that is accepted, and its error rate."""
    if fit.guarantee is None or fit.route_by is None:
        return 0, np.nan
    answers = fit.methods[fit.route_by].answer(texts)
    accepted = answers.confidence.round(12) >= fit.guarantee.threshold
    return accepted.mean(), 1 - chance_right[accepted, answers.choice[accepted]].mean()


def _header(kind: str) -> None:
    click.echo(f"| Labels | Fits | Found | {kind} error too high | Mean error | Accepted |")
    click.echo("|---" * 6 + "|")


def _row(design: str, outcomes: list[tuple[float, float]], max_error: float) -> None:
    """A fit without a threshold counts as accepting nothing."""
    share, error = np.array(outcomes).T
    cells = np.mean(share > 0), np.mean(error > max_error), np.nanmean(error), share.mean()
    click.echo(f"| {design} | {len(share):,} | {' | '.join(f'{x:.1%}' for x in cells)} |")


if __name__ == "__main__":
    main()
