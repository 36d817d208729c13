"""`secondlook task`: list, show and set."""

import sys
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from review_queue import limits
from review_queue.commands.shared import db_option, echo_table, hours_in, reading
from review_queue.contract.text import decode
from review_queue.errors import QueueError, quoted
from review_queue.wording import counted, exact_percent, visible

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
        click.echo(
            f"\nSecond opinions: {exact_percent(found.second_opinions)}. "
            f"Authors are {'shown' if found.show_author else 'hidden'}. "
            f"Near-copies are {'grouped' if found.group_near_copies else 'not grouped'}."
        )
        known, shown = settings.columns(session, found)
        if known:
            hidden = [each for each in known if each not in shown]
            click.echo(f"\nFields that moderators see: {', '.join(map(quoted, shown)) or 'none'}")
            click.echo(f"Other fields: {', '.join(map(quoted, hidden)) or 'none'}")
        if found.require_guarantee:
            click.echo("\nIt accepts nothing without a guarantee.")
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
    "--author",
    type=click.Choice(["hidden", "shown"]),
    help="Whether moderators see who wrote a text, and that author's earlier verdicts.",
)
@click.option(
    "--second-opinions",
    metavar="SHARE",
    type=float,
    help="The share of single decisions that another person repeats blindly, such as 0.05.",
)
@click.option(
    "--group-near-copies/--no-group-near-copies",
    default=None,
    help="Whether new texts are grouped with those that read almost alike.",
)
@click.option(
    "--labels",
    type=click.Choice(["one", "several", "auto"]),
    help="How many labels a decision may give; auto follows the predictions.",
)
@click.option(
    "--show-columns",
    metavar="A,B",
    help="The fields that moderators see beside the text; '' for none.",
)
@click.option(
    "--new-rules/--same-rules",
    default=None,
    help="Whether the new guidelines give some texts another label, so that a proof starts anew.",
)
@click.option(
    "--require-guarantee/--no-require-guarantee",
    default=None,
    help="Whether a model's label is final only under a guarantee.",
)
@click.option(
    "--keep",
    metavar="AGE",
    help="Have workers erase texts that are older, such as 90d; or forever.",
)
@click.option("--yes", is_flag=True, help="Do not ask before items are settled or erased.")
@db_option
def change(
    name: str,
    decisions: int | None,
    guidelines: BinaryIO | None,
    guess: str | None,
    author: str | None,
    second_opinions: float | None,
    group_near_copies: bool | None,
    labels: str | None,
    show_columns: str | None,
    new_rules: bool | None,
    require_guarantee: bool | None,
    keep: str | None,
    yes: bool,
    db: str | None,
) -> None:
    """Change a task's settings or guidelines."""
    from review_queue.calibrators import history
    from review_queue.db.engine import open_database
    from review_queue.tasks import keeping, settings

    given = (decisions, guidelines, guess, labels, show_columns, require_guarantee, keep)
    if all(value is None for value in (*given, author, second_opinions, group_near_copies)):
        raise click.UsageError("Give a setting to change, such as --decisions. --help lists them.")
    text = _read_guidelines(guidelines) if guidelines else None
    hours = None if keep is None or keep.strip().lower() == "forever" else hours_in(keep)
    with open_database(db) as database:
        with database.read() as session:
            found = settings.task_named(session, name)
            warnings = [
                decisions and settings.lowering_warning(session, found, decisions),
                hours is not None and keeping.erasure_warning(session, found, hours),
            ]
            known = settings.columns(session, found)[0] if show_columns else []
            asks = text is not None and new_rules is None and settings.has_proof(session, found)
        if asks and not yes and sys.stdin.isatty():
            new_rules = click.confirm("Do they give some texts another label?", True, err=True)
        for warning in filter(None, warnings):
            click.echo(warning, err=True)
            if not yes and sys.stdin.isatty():  # a script has nobody to ask
                click.confirm("Go on?", abort=True, err=True)
        with database.write() as session:
            found = settings.task_named(session, name)
            if text is not None:
                how: dict[str, Any] = {
                    "author": "the command line",
                    "rules_changed": new_rules is not False,
                }
                if (
                    settings.set_guidelines(session, found, text, **how)
                    and asks
                    and new_rules is None
                ):
                    click.echo("The proof starts anew. --same-rules would keep it.", err=True)
            if decisions:
                settings.set_decisions_needed(found, decisions)
            if guess:
                found.show_guess = guess == "shown"
            if author:
                found.show_author = author == "shown"
            if second_opinions is not None:
                settings.set_second_opinions(found, second_opinions)
            if group_near_copies is not None:
                found.group_near_copies = group_near_copies
            if labels:
                found.multi_label = settings.LABEL_MODES[labels]
            if show_columns is not None:
                found.show_columns = _column_names(show_columns, known)
            if require_guarantee is not None:
                history.set_requirement(session, found, require_guarantee)
            if keep is not None:
                found.keep_hours = hours
            shortage = decisions and settings.shortage(found, settings.count_people(session))
        if decisions and (settled := settings.settle_ready(database, found.id)):
            click.echo(f"Settled {counted(settled, 'item')}.", err=True)
    _echo_settings(found)
    if shortage:
        click.echo(visible(shortage), err=True)


def _column_names(option: str, known: list[str]) -> list[str]:
    """An unknown name is kept, since texts that are still to come may have that field."""
    names = list(dict.fromkeys(filter(None, map(str.strip, option.split(",")))))
    for name in names:
        if name not in known:
            have = ", ".join(map(quoted, known)) or "none"
            click.echo(
                f"The latest items have no field {quoted(name)}. They have: {have}.", err=True
            )
    return names


def _echo_settings(*found: "Task") -> None:
    from review_queue.tasks.keeping import period
    from review_queue.tasks.settings import LABEL_MODES

    modes = {value: word for word, value in LABEL_MODES.items()}
    guesses = {True: "shown", False: "hidden"}
    rows = [
        (
            x.name,
            x.decisions_needed,
            guesses[x.show_guess],
            modes[x.multi_label],
            period(x.keep_hours),
        )
        for x in found
    ]
    echo_table(("task", "decisions", "guess", "labels", "keeps texts"), *rows)


def _read_guidelines(file: BinaryIO) -> str:
    data = file.read(limits.FORM_BYTES + 1)
    if len(data) > limits.FORM_BYTES:
        raise QueueError(
            f"{file.name} is too long: guidelines may have "
            f"{limits.GUIDELINES_CHARACTERS:,} characters."
        )
    text, encoding = decode(data)
    if "\0" in text:
        raise QueueError(f"{file.name} is not UTF-8 or any other plain text. Save it as UTF-8.")
    if encoding != "utf-8":
        click.echo(f"Read {file.name} as {encoding}.", err=True)
    return text
