"""`secondlook report`."""

from pathlib import Path

import click

from harness_plugin.files.output_check import check_output

_PATH = click.Path(path_type=Path, readable=False)


@click.command(short_help="Write one HTML page about a predictions file.")
@click.argument("file", type=_PATH)
@click.option("--out", type=_PATH, default="report.html", show_default=True, help="The page.")
def report(file: Path, out: Path) -> None:
    """Write one self-contained HTML page about FILE: predictions, or an export from the queue.

    It loads no model. Without gold labels, it shows what does not need them.
    """
    from harness_plugin.report.page import write_report

    check_output(out, [file])
    parts = write_report(file, out)
    total = sum(len(part.predictions) for part in parts)
    labelled = sum(len(part.labelled) for part in parts)
    click.echo(f"Wrote {out}: {total:,} predictions, {labelled:,} with a gold label.")
