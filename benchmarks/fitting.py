"""The time to cross-fit every method, answer, and bootstrap the figures, beside the release's.

python -m benchmarks.fitting RELEASE_CHECKOUT PREDICTIONS... [--documents 5000]
"""

import json
import os
import subprocess
import sys
import tempfile
from itertools import cycle, islice
from pathlib import Path

import click
import numpy as np

from harness_plugin import read_predictions, write_predictions
from harness_plugin.core.parallel import cores
from harness_plugin.core.records import Distracted, Prediction

# Each runs in a process of its own, in its checkout. Reading and importing are not timed.
_PROGRAM = """
import json, sys, time
import scipy.optimize, sklearn.utils.extmath
from harness_plugin import read_predictions
from harness_plugin.metrics import figures
{imports}
lines = list(read_predictions(sys.argv[1]))
clocks = lambda: (time.perf_counter(), time.process_time())
start = clocks()
{fit}
fitted = clocks()
values = figures(lines).values
print(json.dumps([start, fitted, clocks(), values["acc,fused"], values["macro_f1,fused"]]))
"""
_RELEASE = _PROGRAM.format(
    imports="from harness_plugin.calibration import calibrate\n"
    "from harness_plugin.settings import Settings",
    fit="calibrate(lines, Settings())",
)
_OURS = _PROGRAM.format(
    imports="from harness_plugin.calibration.predicting import predict\n"
    "from harness_plugin.core.settings import Settings",
    fit="lines = predict(lines, Settings()).predictions",
)


@click.command()
@click.argument("release", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False))
@click.option("--documents", default=5000, show_default=True)
def main(release: Path, paths: tuple[str, ...], documents: int) -> None:
    """PATHS are labelled predictions of one task. Lines are repeated if there are too few, and
    those without hints get made-up ones, so that every method is fitted."""
    given = [line for path in paths for line in read_predictions(path)]
    random = np.random.default_rng(0)
    lines = (_hinted(line, i, random) for i, line in enumerate(islice(cycle(given), documents)))
    click.echo(f"{documents:,} predictions from {len(given):,} lines, on {cores()} cores.")
    with tempfile.TemporaryDirectory() as folder:
        write_predictions(path := Path(folder, "lines.jsonl"), lines)
        before = _timed("release", _RELEASE, release, path)
        now = _timed("now", _OURS, Path(__file__).parents[1], path)
    click.echo(f"now / release: {now[0] / before[0]:.2f} of the time, {now[1] / before[1]:.2f} CPU")


def _hinted(line: Prediction, number: int, random: np.random.Generator) -> Prediction:
    hints = line.evidence.distracted or [
        Distracted(style="assertion", hinted=x, answer=x, confidence=random.uniform(0.3, 1))
        for x in random.integers(len(line.labels), size=3).tolist()
    ]
    evidence = line.evidence.model_copy(update={"distracted": hints, "missing": None})
    return line.model_copy(update={"id": str(number), "evidence": evidence})


def _timed(name: str, program: str, checkout: Path, path: Path) -> np.ndarray:
    """(wall, CPU) seconds in all."""
    output = subprocess.check_output(
        [sys.executable, "-c", program, str(path)],
        cwd=checkout,
        env=os.environ | {"PYTHONPATH": str(checkout.resolve())},
    )
    *clocks, accuracy, macro_f1 = json.loads(output)
    fitting, figures = np.diff(clocks, axis=0)
    click.echo(
        f"{name}: fitting and answering {fitting[0]:.1f} s (CPU {fitting[1]:.1f}), figures "
        f"{figures[0]:.1f} s (CPU {figures[1]:.1f}); fused {accuracy:.3f} right, "
        f"macro-F1 {macro_f1:.3f}"
    )
    return fitting + figures


if __name__ == "__main__":
    main()
