"""`secondlook purge`."""

import re
from datetime import UTC, datetime, timedelta

import click

from review_queue.commands.shared import db_option
from review_queue.errors import quoted
from review_queue.wording import counted


def _parse_age(
    context: click.Context, option: click.Parameter, value: str | None
) -> datetime | None:
    if value is None:
        return None
    if not (match := re.fullmatch(r"(\d{1,5}) ?(d|days?|h|hours?)?", value.strip().lower())):
        raise click.BadParameter(f"{quoted(value)} is not an age. Write it as 90d or 12h.")
    hours = int(match[1]) * (1 if (match[2] or "d").startswith("h") else 24)
    return datetime.now(UTC) - timedelta(hours=hours)


@click.command()
@click.option("--id", "keys", metavar="ID", multiple=True, help="An item's id; may be repeated.")
@click.option(
    "--older-than",
    metavar="AGE",
    callback=_parse_age,
    help="Items enqueued longer ago: 90d or 12h.",
)
@click.option("--task", metavar="NAME", help="Only in this task.")
@click.option("--yes", is_flag=True, help="Do not ask first.")
@db_option
def purge(
    keys: tuple[str, ...], older_than: datetime | None, task: str | None, yes: bool, db: str | None
) -> None:
    """Erase items' text, evidence and notes for good. Ids, labels and figures stay."""
    from review_queue.db.engine import open_database
    from review_queue.items import purging
    from review_queue.tasks import settings

    if not keys and older_than is None:
        raise click.UsageError("Say what to purge, with --id or --older-than.")
    with open_database(db, must_exist=True) as database:
        with database.read() as session:
            within = settings.task_named(session, task) if task is not None else None
            chosen = purging.choose(session, keys=keys, before=older_than, task=within)
            total, waiting = purging.count(session, chosen)
        if total and not yes:
            unfinished = f", {waiting:,} of them still waiting for a person" if waiting else ""
            click.confirm(f"Erase {counted(total, 'item')}{unfinished}?", abort=True)
        purged = purging.purge(database, chosen) if total else 0
    click.echo(f"Purged {counted(purged, 'item')}.")
