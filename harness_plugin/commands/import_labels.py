"""`secondlook import`."""

from pathlib import Path
from typing import Any

import click

from harness_plugin.commands.table_options import layout_from, table_options
from harness_plugin.core.errors import SecondlookError


@click.command("import", short_help="Make labels that people gave elsewhere into verdicts.")
@click.argument("file", type=click.Path(path_type=Path, readable=False))
@click.option("--task", metavar="NAME", help="The task, if the queue has several or none.")
@click.option("--uniform", is_flag=True, help="The rows are a uniform random sample of the texts.")
@click.option("--overwrite", is_flag=True, help="Replace moderators' verdicts that differ.")
@table_options
@click.option("--db", metavar="URL", help="The queue's database, in place of SECONDLOOK_DB.")
def import_labels(
    file: Path, task: str | None, db: str | None, uniform: bool, overwrite: bool, **options: Any
) -> None:
    """Make the labels in FILE into verdicts: all of them or, after an error, none.

    FILE is any table that `score` reads, or one of only ids and labels. A row is matched by its id,
    or else by its text. A label for a text that is not in the queue yet waits for that text.
    """
    from harness_plugin.pipeline.queueing.imports import import_file

    for option, value in (("--task", task), ("--db", db)):
        if value is not None and not value.strip():
            raise SecondlookError(f"{option} is empty. Fill it in, or leave it out.")
    layout = layout_from(options)
    for sentence in import_file(
        file, layout, db=db, task=task, uniform=uniform, overwrite=overwrite
    ):
        click.echo(sentence)
