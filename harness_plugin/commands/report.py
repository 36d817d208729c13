"""`secondlook report`."""

from pathlib import Path

import click

from harness_plugin.files.output_check import check_output

_PATH = click.Path(path_type=Path, readable=False)


@click.command(short_help="Write one HTML page about a predictions file, or compare several.")
@click.argument("files", metavar="FILE...", type=_PATH, nargs=-1, required=True)
@click.option("--by", metavar="FIELD", help="Also give the rates for each value of this field.")
@click.option("--out", type=_PATH, default="report.html", show_default=True, help="The page.")
def report(files: tuple[Path, ...], by: str | None, out: Path) -> None:
    """Write one self-contained HTML page about FILE: predictions, or an export from the queue.

    With several files, it sets each against the first, on the documents that they all share.
    It loads no model. Without gold labels, it shows what does not need them.
    """
    from harness_plugin.report.page import write_comparison, write_report

    check_output(out, files)
    if len(files) == 1:
        parts = write_report(files[0], out, by=by)
        covered = f"{sum(len(part.predictions) for part in parts):,} predictions"
        labelled = sum(len(part.with_gold) for part in parts)
    else:
        shared = write_comparison(files, out, by=by)
        covered = f"{len(files)} runs on {sum(len(x.weights) for x in shared):,} shared documents"
        labelled = sum(each.labelled for each in shared)
    click.echo(f"Wrote {out}: {covered}, {labelled:,} with a gold label.")
