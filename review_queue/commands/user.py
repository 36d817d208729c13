"""`secondlook user`: add, list, set and password."""

import sys

import click

from review_queue.commands.shared import db_option, echo_table, reading, writing
from review_queue.wording import visible

_ROLE = click.Choice(["moderator", "lead"], case_sensitive=False)
_password_stdin = click.option(
    "--password-stdin", is_flag=True, help="Read the password from standard input, not a prompt."
)


@click.group()
def user() -> None:
    """Manage moderators and leads."""


@user.command()
@click.argument("name")
@click.option(
    "--role", type=_ROLE, default="moderator", show_default=True, help="What they may do."
)
@_password_stdin
@db_option
def add(name: str, role: str, password_stdin: bool, db: str | None) -> None:
    """Create an account."""
    from review_queue.accounts import users

    password_hash = users.hash_password(_ask_password(from_stdin=password_stdin))
    with writing(db) as session:
        added = users.add(session, name, role, password_hash)
    click.echo(f"Added {added.name} as a {role}.")


@user.command("list")
@db_option
def list_users(db: str | None) -> None:
    """List the accounts."""
    from review_queue.accounts import users

    with reading(db) as session:
        rows = [(each.name, each.role, each.status) for each in users.all_users(session)]
    echo_table(("name", "role", "status"), *rows)


@user.command("set")
@click.argument("name")
@click.option("--role", type=_ROLE, help="The new role.")
@click.option("--disable/--enable", default=None, help="A disabled user is logged out at once.")
@db_option
def change(name: str, role: str | None, disable: bool | None, db: str | None) -> None:
    """Change an account's role, or disable or enable it."""
    from review_queue.accounts import api_tokens, users
    from review_queue.tasks import settings

    if role is None and disable is None:
        raise click.UsageError("Give --role, --disable or --enable.")
    with writing(db) as session:
        found = users.named(session, name)
        if role:
            users.set_role(session, found, role)
        if disable is not None:
            users.set_disabled(session, found, disabled=disable)
        notes = settings.shortages(session) if disable else []
        if disable or role == "moderator":
            notes += api_tokens.outliving(session, found)
    click.echo(f"{found.name} is a {found.role}, {found.status}.")
    for note in notes:
        click.echo(visible(note), err=True)


@user.command()
@click.argument("name")
@_password_stdin
@db_option
def password(name: str, password_stdin: bool, db: str | None) -> None:
    """Set a new password, and end the account's logins."""
    from review_queue.accounts import users

    password_hash = users.hash_password(_ask_password(from_stdin=password_stdin))
    with writing(db) as session:
        found = users.named(session, name)
        users.set_password(session, found, password_hash)
    click.echo(f"Set a new password for {found.name}.")


def _ask_password(*, from_stdin: bool) -> str:
    if from_stdin:
        return sys.stdin.readline().rstrip("\r\n")
    return str(click.prompt("Password", hide_input=True, confirmation_prompt=True))
