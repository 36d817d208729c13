"""`secondlook token`: add, list and revoke."""

import click

from review_queue.commands.shared import db_option, echo_table, reading, writing


@click.group()
def token() -> None:
    """Manage the tokens with which platforms use the JSON API."""


@token.command()
@click.argument("name")
@click.option("--task", metavar="NAME", help="Only for this task.")
@click.option(
    "--can",
    metavar="A,B",
    default="post,read",
    show_default=True,
    help="What it is for: any of post, read and enqueue.",
)
@db_option
def add(name: str, task: str | None, can: str, db: str | None) -> None:
    """Print a new token. It is shown only once."""
    from review_queue.accounts import api_tokens
    from review_queue.tasks import settings

    purposes = can.lower().replace(",", " ").split()
    with writing(db) as session:
        chosen = None if task is None else settings.task_named(session, task)
        secret = api_tokens.add(session, name, can=purposes, task=chosen)
    click.echo(secret)


@token.command("list")
@db_option
def list_tokens(db: str | None) -> None:
    """List the tokens that work."""
    from review_queue.accounts import api_tokens, users
    from review_queue.db.columns import stamp
    from review_queue.tasks import settings

    with reading(db) as session:
        names: dict[int | None, str] = {each.id: each.name for each in users.all_users(session)}
        tasks: dict[int | None, str] = {each.id: each.name for each in settings.all_tasks(session)}
        rows = [
            (
                *(each.name, stamp(each.created_at), names.get(each.made_by, "the command line")),
                *(tasks.get(each.task_id, "all"), ",".join(each.can)),
            )
            for each in api_tokens.live(session)
        ]
    echo_table(("name", "made", "by", "task", "can"), *rows)


@token.command()
@click.argument("name")
@db_option
def revoke(name: str, db: str | None) -> None:
    """End one token at once. The others keep working."""
    from review_queue.accounts import api_tokens

    with writing(db) as session:
        found = api_tokens.named(session, name)
        api_tokens.revoke(found)
    click.echo(f"Revoked {found.name}.")
