"""`secondlook apply`."""

from pathlib import Path

import click

from harness_plugin.files.output_check import check_not_an_input

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.argument("calibrator", type=_FILE)
@click.argument("predictions", type=_FILE)
@click.option("--out", required=True, type=_FILE, help="The predictions file to write.")
@click.option(
    "--review-rate",
    type=float,
    help="The least confident share to review where nothing is guaranteed.  [default: 0.1]",
)
@click.option(
    "--audit-rate",
    type=float,
    help="The share to review at random.  [default: that of the run, else 0.02]",
)
@click.option(
    "--carry-calidist",
    is_flag=True,
    help="For a task that the calibrator was not fitted on, use another task's CaliDist.",
)
def apply(calibrator: Path, predictions: Path, out: Path, **options: float | bool | None) -> None:
    """Answer and route stored predictions again with a calibrator. No model is loaded."""
    from harness_plugin.calibration.applying import apply_calibrator

    check_not_an_input(out, [calibrator])
    for task, sentences in apply_calibrator(calibrator, predictions, out, options).items():
        click.echo(f"{task}: " + "\n  ".join(sentences))
    click.echo(f"Wrote {out}. `secondlook enqueue {out}` brings the queue up to date.")
