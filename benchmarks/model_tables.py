"""The figures of docs/measurements.md about models, from the runs of `benchmarks.models`.

    SECONDLOOK_DATA=DATA python -m benchmarks.model_tables FOLDER

It loads no model. In a sample, each harmless comment stands for its share of the test part.
"""

import json
from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np
from sklearn.metrics import f1_score, roc_auc_score

from benchmarks.models import labelled_texts
from benchmarks.rivals import ngrams_alone
from harness_plugin import Prediction, read_predictions
from harness_plugin.calibration.cross_fitting import fit_methods, training_set
from harness_plugin.core.batch import Batch
from harness_plugin.core.pool import survey
from harness_plugin.metrics import formulas
from harness_plugin.metrics.all_figures import standard_error

SIZES = (1000, 2000)


def figures(lines: list[Prediction], scores, harmful, *, weighted: bool = True) -> str:
    gold = np.array([p.gold != ["fine"] for p in lines])
    weights = np.ones(len(lines))
    if weighted:
        weights[~gold] = sum(not toxic for _, toxic in labelled_texts("test")) / (~gold).sum()
    scores, harmful = np.asarray(scores), np.asarray(harmful, bool)
    both = np.column_stack([~harmful, harmful]), np.column_stack([~gold, gold])
    auc_error = standard_error(lambda w: formulas.auroc(scores, gold, w), weights)
    f1_error = standard_error(lambda w: formulas.macro_f1(*both, w), weights)
    f1 = f1_score(gold, harmful, average="macro", sample_weight=weights)
    return (
        f"AUC {roc_auc_score(gold, scores):.3f} ± {auc_error:.3f}, "
        f"macro-F1 {f1:.3f} ± {f1_error:.3f}, found {harmful[gold].mean():.1%}, "
        f"harmless called harmful {harmful[~gold].mean():.1%}"
    )


def without_labels(lines: list[Prediction], label: str, *, weighted: bool = True) -> str:
    scores, harmful = [p.scores[label] for p in lines], [p.label != "fine" for p in lines]
    return figures(lines, scores, harmful, weighted=weighted)


def with_labels(known: list[Prediction], new: list[Prediction], *, rival: bool) -> Iterator[str]:
    (pool,) = survey((p, 1) for p in known)
    training = training_set(pool, known, np.ones(len(known)), "robust")
    batch = Batch(new, pool.labels.classes)
    answers = {"fused": fit_methods(training, ["fused"]).methods["fused"].answer(batch)}
    if rival:
        answers["n-grams alone"] = ngrams_alone(training.batch, batch)
    for name, found in answers.items():
        yield f"{name}, {len(known):,} labels: {figures(new, found.probs[:, 1], found.choice)}"


@click.command()
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
def main(folder: Path) -> None:
    runs = {path.stem: list(read_predictions(path)) for path in sorted(folder.glob("*.jsonl"))}
    for name, lines in runs.items():
        if name.endswith("-validation"):
            continue
        model, _, part = name.rpartition("-")
        cost = folder / f"{name}.json"
        click.echo(f"{name}, {len(lines):,} texts {cost.exists() and json.loads(cost.read_text())}")
        if part == "harmless":
            click.echo(f"  called harmful {np.mean([p.label != 'fine' for p in lines]):.1%}")
            continue
        label = "spam" if part == "youtube" else lines[0].labels[-1]
        click.echo(f"  no labels: {without_labels(lines, label, weighted=part != 'youtube')}")
        known = runs.get(f"{model}-validation", [])
        for size in (size for size in SIZES if size <= len(known)):
            for line in with_labels(known[:size], lines, rival=model == "minilm"):
                click.echo(f"  {line}")


if __name__ == "__main__":
    main()
