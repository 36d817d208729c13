"""`secondlook labels`: rename, merge and add a task's labels."""

import click

from review_queue.commands.shared import db_option, echo_table
from review_queue.errors import quoted
from review_queue.wording import counted, visible

task_option = click.option("--task", metavar="NAME", help="The task, where there are several.")


@click.group()
def labels() -> None:
    """Rename, merge or add a task's labels, keeping every verdict."""


@labels.command("list")
@task_option
@db_option
def list_labels(task: str | None, db: str | None) -> None:
    """Print the labels, with their former names."""
    from review_queue.db import jobs
    from review_queue.db.engine import open_database
    from review_queue.labels import listing

    with open_database(db, must_exist=True) as database, jobs.read_between(database) as session:
        chosen = listing.chosen_task(session, task)
        for label in listing.labels_in_use(session, chosen):
            former = ", ".join(old for old, new in chosen.renamed_labels.items() if new == label)
            click.echo(visible(f"{label} (formerly {former})" if former else label))


@labels.command()
@click.argument("old")
@click.argument("new")
@task_option
@db_option
def rename(old: str, new: str, task: str | None, db: str | None) -> None:
    """Call the label OLD by the name NEW, in verdicts, pages, exports and later runs."""
    from review_queue.db.engine import open_database
    from review_queue.labels import changes

    with open_database(db, must_exist=True) as database:
        counts = changes.rename(database, task, old, new)
    click.echo(
        f"Renamed {quoted(old)} to {quoted(new)}. "
        f"That changed the final labels of {counted(counts['final'], 'item')}."
    )


@labels.command()
@click.argument("old")
@click.argument("into")
@task_option
@click.option("--yes", is_flag=True, help="Do not ask first.")
@db_option
def merge(old: str, into: str, task: str | None, yes: bool, db: str | None) -> None:
    """Make the label OLD a part of the label INTO. This cannot be undone."""
    from review_queue.db.engine import open_database
    from review_queue.labels import changes

    with open_database(db, must_exist=True) as database:
        if not yes:
            question = f"Every {quoted(old)} becomes {quoted(into)}, which cannot be undone. Go on?"
            click.confirm(question, abort=True)
        counts = changes.merge(database, task, old, into)
    settled = f", and settled {counted(counts['settled'], 'dispute')}" if counts["settled"] else ""
    click.echo(
        f"Merged {quoted(old)} into {quoted(into)}. "
        f"That changed the final labels of {counted(counts['final'], 'item')}{settled}."
    )


@labels.command()
@click.argument("new")
@click.option("--description", default="", help="What the label means, for moderators.")
@task_option
@db_option
def add(new: str, description: str, task: str | None, db: str | None) -> None:
    """Offer moderators the label NEW on every item. Earlier verdicts stay as they are."""
    from review_queue.db.engine import open_database
    from review_queue.labels import changes

    with open_database(db, must_exist=True) as database:
        changes.add(database, task, new, description)
    click.echo(
        f"Added {quoted(new)}. Put it in the label set too, so that the model is asked about it."
    )


@labels.command()
@task_option
@db_option
def history(task: str | None, db: str | None) -> None:
    """Print every rename, merge and addition, oldest first."""
    from review_queue.db.columns import stamp
    from review_queue.db.engine import open_database
    from review_queue.labels import listing

    with open_database(db, must_exist=True) as database, database.read() as session:
        changes = listing.history(session, listing.chosen_task(session, task))
    if not changes:
        click.echo("The task's labels have not been changed.")
        return
    rows = [(stamp(x.created_at), x.kind, x.old or "", x.new) for x in changes]
    echo_table(("when", "change", "from", "to"), *rows)
