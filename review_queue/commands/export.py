"""`secondlook export`."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import click

from review_queue.commands.shared import db_option
from review_queue.wording import counted


def _parse_date(
    context: click.Context, option: click.Parameter, value: str | None
) -> datetime | None:
    if value is None:
        return None
    try:
        moment = datetime.fromisoformat(value.strip())
        if option.name == "until" and len(value.strip()) <= len("2026-01-31"):
            moment += timedelta(days=1)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise click.BadParameter("write a date as 2026-01-31 or 2026-01-31T09:00.") from None


@click.command()
@click.option(
    "--out",
    required=True,
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    help="The file to write: .jsonl, .csv or .xlsx; - is JSON Lines on standard output.",
)
@click.option(
    "--all",
    "everything",
    is_flag=True,
    help="Every scored text, with its final label and who gave it, model or person.",
)
@click.option("--task", metavar="NAME", help="Only this task.")
@click.option("--model", metavar="NAME", help="This model's predictions, not the newest.")
@click.option(
    "--since", metavar="DATE", callback=_parse_date, help="Decided on or after this (UTC)."
)
@click.option(
    "--until", metavar="DATE", callback=_parse_date, help="Decided up to and including this."
)
@db_option
def export(
    out: Path,
    everything: bool,
    task: str | None,
    model: str | None,
    since: datetime | None,
    until: datetime | None,
    db: str | None,
) -> None:
    """Write people's verdicts, in the form that `fit` and `report` read, or as your own table."""
    from review_queue.db import jobs
    from review_queue.db.engine import open_database
    from review_queue.exports import output, records
    from review_queue.tasks import settings

    if out.suffix.lower() not in (*output.JSON_LINES, *output.TABLES):
        raise click.BadParameter("the name must end in .jsonl, .csv or .xlsx.", param_hint="--out")
    with open_database(db, must_exist=True) as database:
        with jobs.read_between(database) as session:
            wanted = records.Selection(
                everything=everything,
                task_id=settings.task_named(session, task).id if task is not None else None,
                model=records.known_model(session, model) if model is not None else None,
                since=since,
                before=until,
            )
        written = output.export(database, wanted, out)
    piped = str(out) == "-"
    message = f"Exported {counted(written.count, 'item')}" + ("." if piped else f" to {out}.")
    if not written.count and not everything:
        message += " No verdict matches; --all includes accepted and waiting items."
    click.echo(message, err=piped)
    for note in written.notes:
        click.echo(note, err=True)
