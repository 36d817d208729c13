"""`secondlook task`: list, show and set."""

from typing import TYPE_CHECKING, BinaryIO

import click

from review_queue import limits
from review_queue.commands.shared import db_option, echo_table, reading, writing
from review_queue.errors import QueueError
from review_queue.wording import visible

if TYPE_CHECKING:
    from review_queue.db.models import Task


@click.group()
def task() -> None:
    """See or change how a task is reviewed."""


@task.command("list")
@db_option
def list_tasks(db: str | None) -> None:
    """List the tasks and their settings."""
    from review_queue.tasks import settings

    with reading(db) as session:
        _echo_settings(*settings.all_tasks(session))


@task.command()
@click.argument("name")
@db_option
def show(name: str, db: str | None) -> None:
    """Show a task's settings and guidelines."""
    from review_queue.tasks import settings

    with reading(db) as session:
        found = settings.task_named(session, name)
        _echo_settings(found)
        if guidelines := settings.guidelines(session, found.id):
            click.echo(f"\nGuidelines, version {guidelines.version}:\n{visible(guidelines.text)}")


@task.command("set")
@click.argument("name")
@click.option(
    "--decisions",
    type=click.IntRange(1, limits.DECISIONS),
    help="How many people decide each item, independently.",
)
@click.option("--guidelines", type=click.File("rb"), help="A text file with new guidelines.")
@click.option(
    "--guess",
    type=click.Choice(["hidden", "shown"]),
    help="Whether moderators see the model's guess before they decide.",
)
@click.option(
    "--labels",
    type=click.Choice(["one", "several", "auto"]),
    help="How many labels a decision may give; auto follows the predictions.",
)
@db_option
def change(
    name: str,
    decisions: int | None,
    guidelines: BinaryIO | None,
    guess: str | None,
    labels: str | None,
    db: str | None,
) -> None:
    """Change a task's settings or guidelines."""
    from review_queue.tasks import settings

    if not (decisions or guidelines or guess or labels):
        raise click.UsageError("Give --decisions, --guidelines, --guess or --labels.")
    text = _read_guidelines(guidelines) if guidelines else None
    with writing(db) as session:
        found = settings.task_named(session, name)
        if text is not None:
            settings.set_guidelines(session, found, text, author="the command line")
        if decisions:
            settings.set_decisions_needed(session, found, decisions)
        if guess:
            found.show_guess = guess == "shown"
        if labels:
            found.multi_label = settings.LABEL_MODES[labels]
    _echo_settings(found)


def _echo_settings(*found: "Task") -> None:
    from review_queue.tasks.settings import LABEL_MODES

    modes = {value: word for word, value in LABEL_MODES.items()}
    guesses = {True: "shown", False: "hidden"}
    rows = [
        (x.name, x.decisions_needed, guesses[x.show_guess], modes[x.multi_label]) for x in found
    ]
    echo_table(("task", "decisions", "guess", "labels"), *rows)


def _read_guidelines(file: BinaryIO) -> str:
    from bs4 import UnicodeDammit

    data = file.read(limits.FORM_BYTES + 1)
    if len(data) > limits.FORM_BYTES:
        raise QueueError(
            f"{file.name} is too long: guidelines may have "
            f"{limits.GUIDELINES_CHARACTERS:,} characters."
        )
    decoded = UnicodeDammit(data, user_encodings=["utf-8"])
    text = decoded.unicode_markup
    if text is None or "\0" in text:
        raise QueueError(f"{file.name} is not UTF-8 or any other plain text. Save it as UTF-8.")
    if decoded.original_encoding not in ("utf-8", None):
        click.echo(f"Read {file.name} as {decoded.original_encoding}.", err=True)
    return text
