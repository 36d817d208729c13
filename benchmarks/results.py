"""Writes the tables of docs/results.md from the predictions files of `benchmarks.runs`.

python -m benchmarks.results FOLDER

It loads no model: every method is computed again from the stored evidence.
"""

import re
import sys
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

from benchmarks.rivals import add_rivals
from benchmarks.runs import COMPARED, RUNS, STYLES
from harness_plugin.calibration.cross_fitting import training_set
from harness_plugin.calibration.predicting import predict
from harness_plugin.core.batch import Batch
from harness_plugin.core.method_table import LOCAL_METHODS
from harness_plugin.core.pool import survey
from harness_plugin.core.records import Prediction
from harness_plugin.core.settings import Settings
from harness_plugin.files.predictions_file import read_predictions
from harness_plugin.methods.calidist import CaliDist
from harness_plugin.metrics import figures, formulas

PAGE = Path(__file__).parents[1] / "docs" / "results.md"
RIVALS = ("most frequent", "constant", "Platt", "raw probe")
METRICS = ("acc", "macro_f1", "ece", "brier", "auroc", "aurc", "soft_brier")
CARRIED = ("commonsense_qa", "mmlu", "mnli", "aqua_rat", "civil_comments", "goemotions")


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def number(value: float) -> str:
    return f"{value:.3f}".replace("0.", ".", 1) if abs(value) < 1 else f"{value:.3f}"


def interval(values: dict[str, float], metric: str, method: str) -> str:
    if (value := values.get(f"{metric},{method}")) is None:
        return ""
    error = values.get(f"{metric}_stderr,{method}")
    return number(value) + (f" ± {number(1.96 * error)}" if error else "")


class Results:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.measured = cache(self._measure)

    def read(self, name: str, limit: int | None = None) -> list[Prediction]:
        return list(read_predictions(self._folder / f"{name}.jsonl"))[:limit]

    def _measure(self, name: str) -> tuple[int, dict[str, float]]:
        predictions = predict(self.read(name), Settings()).predictions
        if "fused" in predictions[0].methods and predictions[0].evidence.hidden is not None:
            add_rivals(predictions)
        return len(predictions), figures(predictions).values

    def methods(self) -> str:
        parts = []
        for name in COMPARED:
            (count, values), run = self.measured(name), RUNS[name]
            metrics = [metric for metric in METRICS if f"{metric},softmax" in values]
            rows = [
                [f"*{method}*" if method in RIVALS else method]
                + [interval(values, metric, method) for metric in metrics]
                for method in (*LOCAL_METHODS, *RIVALS)
                if f"acc,{method}" in values
            ]
            flips = interval(values, "flip_rate", "calidist")
            parts += [
                f"### {run.task}, {run.model.partition('/')[2]}",
                f"n = {count:,}" + (f"; flip rate {flips}." if flips else "."),
                f"```sh\n{' '.join(run.command(name))}\n```",
                table(["method", *metrics], rows),
            ]
        return "\n\n".join(parts)

    def semantic(self) -> str:
        """The stored voters allow any K up to the run's, and any τ."""
        rows = []
        for name in (x for x in COMPARED if x.startswith("goemotions")):
            batch = Batch(self.read(name), None)
            auto = batch.evidence[0].votes.tau
            cases = [(50, tau) for tau in (0.8, 0.6, 0.4, 0.2)] + [
                (k, auto) for k in (50, 20, 5, 1)
            ]
            model = RUNS[name].model.partition("/")[2]
            rows.append([model, f"{auto:.2f}", *(_semantic_ece(batch, *case) for case in cases)])
        cases = ["τ = 0.8", "0.6", "0.4", "0.2", "auto, K = 50", "20", "5", "1"]
        return table(["model", "auto τ", *cases], rows)

    def styles(self) -> str:
        rows, limit = [], RUNS["commonsense_qa-probe"].limit
        for name in ("commonsense_qa", *STYLES):
            style = name.partition("-")[2] or "assertion"
            for scale in ("robust", "minmax"):
                settings = Settings(methods="calidist", calidist_scale=scale)
                values = figures(predict(self.read(name, limit), settings).predictions).values
                metrics = ("flip_rate", "ece", "brier", "auroc")
                rows.append([style, scale, *(interval(values, x, "calidist") for x in metrics)])
        return table(["style", "scale", "flip rate", "ece", "brier", "auroc"], rows)

    def carried(self) -> str:
        batches, fitted = {}, {}
        for name in CARRIED:
            predictions = self.read(name)
            (pool,) = survey((p, 1) for p in predictions)
            training = training_set(pool, predictions, np.ones(len(predictions)), "robust")
            batches[name], fitted[name] = training.batch, CaliDist.fit(training)
        rows = [["(softmax)", *(number(self.measured(x)[1]["ece,softmax"]) for x in CARRIED)]]
        for source, method in fitted.items():
            answers = {name: method.answer(batch) for name, batch in batches.items()}
            cells = [
                f"*{number(self.measured(name)[1]['ece,calidist'])}*"
                if name == source
                else _ece(x.confidence, batches[name].right(x.choice))
                for name, x in answers.items()
            ]
            rows.append([RUNS[source].task, *cells])
        return table(["fitted on", *(RUNS[name].task for name in CARRIED)], rows)

    def probe(self) -> str:
        runs = [values for _, values in map(self.measured, COMPARED) if "aurc,trajectory" in values]
        gains = np.array([x["aurc,softmax"] - x["aurc,trajectory"] for x in runs])
        clear = gains > [x["aurc_stderr,softmax"] for x in runs]
        matches = [
            x["aurc,trajectory"] <= x["aurc,raw probe"] + x["aurc_stderr,raw probe"] for x in runs
        ]
        trend = spearmanr([x["auroc,softmax"] for x in runs], gains)
        rows = [
            [
                "Runs where the probe's AURC is below the softmax's",
                f"{(gains > 0).sum()} of {len(runs)}",
            ],
            ["… by more than a standard error", f"{clear.sum()} of {len(runs)}"],
            ["Largest gain in AURC", number(gains.max())],
            [
                "Runs where it is within a standard error of the raw probe, or better",
                f"{sum(matches)} of {len(runs)}",
            ],
            [
                "Rank correlation of the gain with the softmax's AUROC",
                f"{trend.statistic:.2f} (p = {trend.pvalue:.2g})",
            ],
        ]
        return table(["", "result"], rows)


def _ece(confidence: np.ndarray, right: np.ndarray) -> str:
    return number(float(formulas.ece(confidence, right, np.ones(len(right)))))


def _semantic_ece(batch: Batch, k: int, tau: float) -> str:
    votes = (evidence.votes for evidence in batch.evidence)
    mass = batch.spread(
        x.probs[:k] @ np.maximum(0, x.cosines[:k].astype(float) - tau) for x in votes
    )
    silent = mass.sum(axis=1) == 0
    mass[silent] = np.exp(batch.log_probs[silent])
    return _ece(mass.max(axis=1) / mass.sum(axis=1), batch.right(mass.argmax(axis=1)))


def main(folder: Path) -> None:
    if missing := [x for x in COMPARED | STYLES if not (folder / f"{x}.jsonl").exists()]:
        sys.exit(f"Run this first: python -m benchmarks.runs {folder} {' '.join(missing)}")
    results = Results(folder)

    def fill(match: re.Match[str]) -> str:
        return f"<!-- {match[1]} -->\n{getattr(results, match[1])()}\n<!-- end -->"

    PAGE.write_text(re.sub(r"<!-- (\w+) -->.*?<!-- end -->", fill, PAGE.read_text(), flags=re.S))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
