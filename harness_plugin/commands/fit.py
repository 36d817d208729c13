"""`secondlook fit`."""

from pathlib import Path
from typing import Any, Literal

import click

from harness_plugin.commands.limit_options import limit_options, limits_from
from harness_plugin.commands.table_options import layout_from, table_options
from harness_plugin.files.output_check import check_not_an_input


@click.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(dir_okay=False, path_type=Path))
@click.option(
    "--out",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The calibrator file to write.",
)
@limit_options
@click.option(
    "--calidist-scale",
    type=click.Choice(["robust", "minmax"]),
    default="robust",
    show_default=True,
    help="How CaliDist scales its stability score. minmax is the paper's.",
)
@click.option("--uniform", is_flag=True, help="A table's rows were drawn at random from all texts.")
@table_options
def fit(
    files: tuple[Path, ...],
    out: Path,
    calidist_scale: Literal["robust", "minmax"],
    uniform: bool,
    **options: Any,
) -> None:
    """Fit a calibrator to the gold labels in predictions files, exports and tables of labels.

    Give the run's predictions as well as the export: a text counts once, the moderators' label
    wins, and unlabelled texts improve the fit. No model is loaded.
    """
    from harness_plugin.calibration.fitting import Goal, fit_calibrator
    from harness_plugin.calibration.merging import labels_from_tables
    from harness_plugin.commands.fit_summary import summarise
    from harness_plugin.files.label_table import is_label_table

    check_not_an_input(out, files)
    tables = [path for path in files if is_label_table(path)]
    lines = [path for path in files if path not in tables]
    labels, notes = labels_from_tables(tables, lines, layout_from(options), uniform=uniform)
    for note in notes:
        click.echo(note)
    calibrator, results = fit_calibrator(lines, Goal(limits_from(options), calidist_scale), labels)
    for result in results:
        click.echo("\n".join(summarise(result)) + "\n")
    calibrator.save(out)
    click.echo(f"Wrote {out}. Use it with `secondlook apply`, or as a run's calibrator.")
