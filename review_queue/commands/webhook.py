"""`secondlook webhook`. Addresses are set only here, so that nobody who has just a login or a
token can make the server send requests."""

import click

from review_queue.commands.shared import db_option, echo_table, reading, writing
from review_queue.wording import counted


@click.group()
def webhook() -> None:
    """Send each change of an item's final labels to your platform."""


@webhook.command()
@click.argument("url")
@click.option("--task", metavar="NAME", help="Send only this task's changes.")
@click.option(
    "--after",
    metavar="CURSOR",
    type=click.IntRange(0),
    help="Also send the feed's earlier entries after this cursor; 0 sends them all.",
)
@click.option("--proxy", metavar="URL", help="Send through this HTTP proxy.")
@db_option
def add(url: str, task: str | None, after: int | None, proxy: str | None, db: str | None) -> None:
    """Add a webhook, and print the secret that signs its messages."""
    from review_queue.tasks import settings
    from review_queue.webhooks import receivers

    with writing(db) as session:
        chosen = None if task is None else settings.task_named(session, task)
        added = receivers.add(session, url, chosen, after=after, proxy=proxy)
    click.echo(
        f"Added webhook {added.id}. `secondlook work` sends its messages. Give the receiver this "
        "secret, which is not shown again:",
        err=True,
    )
    click.echo(added.secret)


@webhook.command("list")
@db_option
def list_webhooks(db: str | None) -> None:
    """Show each webhook, with the messages that it has yet to send."""
    from sqlalchemy import select

    from review_queue.db.models import Task, Webhook
    from review_queue.webhooks import receivers

    rows = []
    with reading(db) as session:
        every = select(Webhook, Task.name).outerjoin(Task).order_by(Webhook.id)
        for each, task in session.execute(every).all():
            figures = receivers.figures_of(session, each)
            trouble = "stopped" if each.stopped_at else "failing"
            state = f"{trouble}: {figures['error']}" if figures["failing"] else "ok"
            rows.append((each.id, each.url, task or "all", f"{figures['waiting']:,}", state))
    if rows:
        echo_table(("number", "address", "task", "waiting", "state"), *rows)
    else:
        click.echo("There are no webhooks. Add one with `secondlook webhook add URL`.")


@webhook.command()
@click.argument("name", metavar="NUMBER_OR_URL")
@db_option
def remove(name: str, db: str | None) -> None:
    """Remove a webhook. What it has not sent stays in the feed."""
    from review_queue.webhooks import receivers

    with writing(db) as session:
        chosen = receivers.named(session, name)
        unsent = receivers.remove(session, chosen)
    left = f", which had {counted(unsent, 'message')} left to send" if unsent else ""
    click.echo(f"Removed webhook {chosen.id}{left}.")


@webhook.command()
@click.argument("name", metavar="NUMBER_OR_URL")
@db_option
def resume(name: str, db: str | None) -> None:
    """Go on with a webhook whose receiver answered 410 Gone."""
    from review_queue.webhooks import receivers

    with writing(db) as session:
        chosen = receivers.named(session, name)
        chosen.stopped_at = None
        unsent = receivers.figures_of(session, chosen)["waiting"]
    click.echo(f"Webhook {chosen.id} goes on, with {counted(unsent, 'message')} to send.")
