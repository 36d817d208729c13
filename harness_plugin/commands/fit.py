"""`secondlook fit`."""

import math
from pathlib import Path
from typing import Literal

import click

from harness_plugin.core.errors import SecondlookError


def _open_share(
    context: click.Context, option: click.Parameter, value: float | None
) -> float | None:
    if value is not None and (math.isnan(value) or not 0 < value < 1):
        raise click.BadParameter(f"{value:g} is not a share between 0 and 1. Write 5% as 0.05.")
    return value


@click.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(dir_okay=False, path_type=Path))
@click.option(
    "--out",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The calibrator file to write.",
)
@click.option(
    "--max-error",
    type=float,
    callback=_open_share,
    help="Find a threshold at which at most this share of accepted answers is wrong, as in 0.05.",
)
@click.option(
    "--confidence",
    default=0.95,
    show_default=True,
    callback=_open_share,
    help="The probability with which --max-error must hold.",
)
@click.option(
    "--calidist-scale",
    type=click.Choice(["robust", "minmax"]),
    default="robust",
    show_default=True,
    help="How CaliDist scales its stability score. minmax is the paper's.",
)
def fit(
    files: tuple[Path, ...],
    out: Path,
    max_error: float | None,
    confidence: float,
    calidist_scale: Literal["robust", "minmax"],
) -> None:
    """Fit a calibrator to the gold labels in predictions files and exports.

    Give the run's predictions as well as the export: a text counts once, the moderators' label
    wins, and unlabelled texts improve the fit. No model is loaded.
    """
    from harness_plugin.calibration.calibrator import Calibrator
    from harness_plugin.calibration.fit_summary import summarise
    from harness_plugin.calibration.fitting import Goal, learn
    from harness_plugin.calibration.merging import gather

    if out.exists() and any(path.exists() and out.samefile(path) for path in files):
        raise SecondlookError(f"--out would overwrite {out}, which is an input. Name another file.")
    gathered = gather(files)
    if not gathered.labels:
        raise SecondlookError(
            f"There are no gold labels in {', '.join(map(str, files))}. Review some items and add "
            "the file from `secondlook export`, or score with --gold-column."
        )
    goal, fits = Goal(max_error, confidence, calidist_scale), []
    for pool in gathered.pools:
        labels = [label for task in pool.sources for label in gathered.labels[task]]
        learned = learn(pool, labels, goal)
        fits.append(learned.fit)
        click.echo("\n".join(summarise(pool, labels, gathered, goal, learned)) + "\n")
    Calibrator(fits=fits).save(out)
    click.echo(f"Wrote {out}. Use it with `secondlook apply`, or as a run's calibrator.")
