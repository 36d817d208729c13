"""The three papers' claims, judged on stored runs. It loads no model.

python -m benchmarks.claims RUN ...

A run is a labelled predictions file, or a folder of its parts from `benchmarks.claims_runs`. Every
method is cross-fitted. An interval is the middle 95% of 2,000 bootstrap resamples of the questions,
which are the same for both sides of a comparison. It leaves out how the fits themselves vary.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np

from benchmarks.rivals import RIVALS
from harness_plugin import Prediction, read_predictions
from harness_plugin.calibration.cross_fitting import FOLDS, MIN_LABELLED, fold_of
from harness_plugin.calibration.predicting import predict
from harness_plugin.core.arrays import Floats, Ints
from harness_plugin.core.batch import Batch
from harness_plugin.core.settings import Settings
from harness_plugin.methods.semantic import Semantic
from harness_plugin.metrics import formulas

METHODS = ("softmax", "temperature", "semantic", "calidist", "trajectory")
METRICS = ("acc", "macro_f1", "ece", "brier", "auroc", "aurc")
HIGHER_IS_BETTER = {"acc", "macro_f1", "auroc"}
FULL_SIZE, RESAMPLES, PAPERS_TAU = 1000, 2000, 0.8
FIXED_TAU, MINMAX = f"semantic, τ = {PAPERS_TAU}", "calidist, min-max"


@dataclass(frozen=True)
class Claim:
    method: str
    metric: str
    rival: str = "softmax"


CLAIMS = {
    "Semantic Softmax (Badhe, Tiwari and Shah)": [
        *(Claim("semantic", metric) for metric in ("ece", "auroc", "macro_f1")),
        Claim(FIXED_TAU, "ece"),
    ],
    "CaliDist (Jawad and Caragea)": [
        *(Claim("calidist", metric) for metric in ("ece", "auroc")),
        Claim(MINMAX, "ece"),
        Claim("calidist", "brier", "Platt"),
    ],
    "Trajectory probe (Eusebi et al.)": [
        Claim("trajectory", "aurc"),
        Claim("trajectory", "aurc", "raw probe"),
    ],
}


@click.command()
@click.argument("runs", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
def main(runs: Sequence[Path]) -> None:
    for run in runs:
        files = sorted(run.glob("*.jsonl")) if run.is_dir() else [run]
        click.echo("\n".join(tables([line for file in files for line in read_predictions(file)])))


def tables(lines: list[Prediction]) -> Iterator[str]:
    model = lines[0].source.model if lines[0].source else "another classifier"
    yield f"\n### {model} on {lines[0].task}: {len(lines):,} questions\n"
    if len(lines) < FULL_SIZE:
        yield f"That is fewer than the {FULL_SIZE:,} at which a claim counts as measured.\n"
    mass = np.median([np.exp(line.evidence.loglikelihoods).sum() for line in lines])
    yield f"The labels get a median of {mass:.0%} of the model's probability.\n"
    if flips := [
        hint.answer != np.argmax(line.evidence.loglikelihoods)
        for line in lines
        for hint in line.evidence.distracted or ()
    ]:
        yield f"The hints changed {np.mean(flips):.0%} of the answers.\n"
    size = len(lines)
    resamples = np.random.default_rng(0).multinomial(size, np.full(size, 1 / size), RESAMPLES)
    batch = Batch(lines, lines[0].labels)
    weights = np.vstack([np.ones(size), resamples])
    found = {name: _figures(batch, *answers, weights) for name, answers in _answers(batch)}

    yield from _head(["method", *METRICS])
    for name, figures in found.items():
        yield _row([name, *(_interval(figures[metric], ".3f") for metric in METRICS)])
    yield ""
    yield from _head(["paper", "method", "beside", "in", "difference", "the method is"])
    for paper, claims in CLAIMS.items():
        for claim in (x for x in claims if x.method in found and x.rival in found):
            gap = found[claim.method][claim.metric] - found[claim.rival][claim.metric]
            finding = _finding(gap, claim.metric) if size >= FULL_SIZE else "too few to tell"
            cells = [claim.method, claim.rival, claim.metric, _interval(gap, "+.3f"), finding]
            yield _row([paper, *cells])


def _finding(gap: Floats, metric: str) -> str:
    """To the three decimals that the tables show."""
    gain = gap[1:] if metric in HIGHER_IS_BETTER else -gap[1:]
    low, high = np.nanquantile(gain, [0.025, 0.975]).round(3)
    return "better" if low > 0 else "worse" if high < 0 else "not told apart"


def _answers(batch: Batch) -> Iterator[tuple[str, tuple[Ints, Floats]]]:
    """Each method's choices and confidences, where the run has the evidence and labels for it."""
    lines, labels = list(batch.documents), batch.documents[0].labels
    for names, settings in (
        (dict(zip(METHODS, METHODS, strict=True)), Settings(methods=METHODS)),
        ({"calidist": MINMAX}, Settings(methods=("calidist",), calidist_scale="minmax")),
    ):
        predictions = predict(lines, settings).predictions
        for method in (x for x in names if all(x in line.methods for line in predictions)):
            answers = [line.methods[method] for line in predictions]
            choice = np.array([labels.index(x.label) for x in answers])
            yield names[method], (choice, np.array([x.confidence for x in answers]))
    fixed = Semantic(tau=PAPERS_TAU).answer(batch)
    yield FIXED_TAU, (fixed.choice, fixed.confidence)
    for name in ("Platt", "raw probe") if len(lines) >= MIN_LABELLED else ():
        yield name, (batch.log_probs.argmax(axis=1), _cross_fitted(RIVALS[name], batch))


def _cross_fitted(rival: Callable, batch: Batch) -> Floats:
    lines, confidence = batch.documents, np.zeros(len(batch))
    folds = np.array([fold_of(line) for line in lines])
    for judged in (folds == fold for fold in range(FOLDS)):
        known, new = (
            Batch([lines[i] for i in np.flatnonzero(rows)], lines[0].labels)
            for rows in (~judged, judged)
        )
        confidence[judged] = rival(known, new).confidence
    return confidence


def _figures(batch: Batch, choice: Ints, confidence: Floats, weights: Floats) -> dict[str, Floats]:
    """Each metric under each row of `weights`."""
    right, chosen = batch.right(choice), np.eye(batch.width, dtype=bool)[choice]
    return {
        "acc": formulas.mean(right, weights),
        "macro_f1": formulas.macro_f1(chosen, batch.gold, weights),
        **{name: getattr(formulas, name)(confidence, right, weights) for name in METRICS[2:]},
    }


def _interval(values: Floats, form: str) -> str:
    low, high = np.nanquantile(values[1:], [0.025, 0.975])
    return f"{values[0]:{form}} ({low:{form}} to {high:{form}})".replace("0.", ".")


def _head(cells: Sequence[str]) -> list[str]:
    return [_row(cells), _row(["---"] * len(cells))]


def _row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    main()
