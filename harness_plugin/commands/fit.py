"""`secondlook fit`."""

import math
from pathlib import Path
from typing import Literal

import click

from harness_plugin.files.output_check import check_not_an_input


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
    from harness_plugin.calibration.fitting import Goal, fit_calibrator
    from harness_plugin.commands.fit_summary import summarise

    check_not_an_input(out, files)
    goal = Goal(max_error, confidence, calidist_scale)
    calibrator, results = fit_calibrator(files, goal)
    for result in results:
        click.echo("\n".join(summarise(result, goal)) + "\n")
    calibrator.save(out)
    click.echo(f"Wrote {out}. Use it with `secondlook apply`, or as a run's calibrator.")
