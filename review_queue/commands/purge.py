"""`secondlook purge`."""

from datetime import UTC, datetime, timedelta

import click

from review_queue.commands.shared import db_option, hours_in
from review_queue.errors import quoted
from review_queue.wording import counted


def _parse_age(
    context: click.Context, option: click.Parameter, value: str | None
) -> datetime | None:
    return None if value is None else datetime.now(UTC) - timedelta(hours=hours_in(value))


@click.command()
@click.option("--id", "keys", metavar="ID", multiple=True, help="An item's id; may be repeated.")
@click.option(
    "--older-than",
    metavar="AGE",
    callback=_parse_age,
    help="Items enqueued longer ago: 90d or 12h.",
)
@click.option("--author", metavar="ID", help="All that this author has written or reported.")
@click.option("--task", metavar="NAME", help="Only in this task.")
@click.option("--yes", is_flag=True, help="Do not ask first.")
@db_option
def purge(
    keys: tuple[str, ...],
    older_than: datetime | None,
    author: str | None,
    task: str | None,
    yes: bool,
    db: str | None,
) -> None:
    """Erase items' text, fields, evidence and notes for good. Ids, labels and figures stay."""
    from review_queue.db import jobs
    from review_queue.db.engine import open_database
    from review_queue.retention import purging, scrubbing
    from review_queue.tasks import settings

    if not keys and older_than is None and author is None:
        raise click.UsageError("Say what to purge, with --id, --author or --older-than.")
    forget = click.get_current_context().meta.get("forget")  # see cli.py
    with open_database(db, must_exist=True) as database:
        with jobs.read_between(database) as session:
            task_id = settings.task_named(session, task).id if task is not None else None
            scope = purging.Scope(keys=keys, author=author, before=older_than, task_id=task_id)
            purging.check_ids(session, scope)
            extent = purging.measure(session, scope)
        waiting = {"unscored text": extent.unscored, "waiting imported label": extent.imported}
        others = "".join(f" and {counted(n, noun)}" for noun, n in waiting.items() if n)
        if author is not None:
            others += f" and whatever else names {quoted(author)}"
        if not (extent.items or others):
            jobs.discard_stalled(database)
            click.echo("Purged 0 items.")
            return
        if not yes:
            count = extent.unfinished
            unfinished = f", {count:,} of them still waiting for a person" if count else ""
            question = f"Erase {counted(extent.items, 'item')}{unfinished}{others}?"
            click.confirm(question, abort=True)
        click.echo(f"Purged {counted(purging.purge(database, scope, forget), 'item')}{others}.")
        if problem := scrubbing.scrub(database):
            click.echo(f"{problem} To remove them, run `secondlook db compact` later.", err=True)
