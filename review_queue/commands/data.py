"""enqueue, export and purge."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import BinaryIO, TextIO

import click

import review_queue
from review_queue.commands.shared import db_option
from review_queue.errors import BadLine, QueueError, quoted
from review_queue.wording import counted


@click.command()
@click.argument("file", type=click.File("rb"))
@db_option
def enqueue(file: BinaryIO, db: str | None) -> None:
    """Store a predictions file (- for standard input), and queue its doubtful lines.

    Either every line is stored or none is. Enqueueing a file again changes nothing. Enqueueing
    the output of `apply` closes the open items that no longer need a person.
    """
    from review_queue.lines import read_lines

    try:
        result = review_queue.enqueue(read_lines(file), db)
    except BadLine as error:
        raise QueueError(f"{file.name}, line {error.number}: {error.cause}") from None
    click.echo(result)


def _moment(context: click.Context, option: click.Parameter, value: str | None) -> datetime | None:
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
    help="The file to write: .jsonl or .csv; - is JSON Lines on standard output.",
)
@click.option(
    "--all",
    "everything",
    is_flag=True,
    help="Every scored text, with its final label and who gave it, model or person.",
)
@click.option("--task", metavar="NAME", help="Only this task.")
@click.option("--model", metavar="NAME", help="This model's predictions, not the newest.")
@click.option("--since", metavar="DATE", callback=_moment, help="Decided on or after this (UTC).")
@click.option("--until", metavar="DATE", callback=_moment, help="Decided up to and including this.")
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
    """Write people's verdicts, in the form that `fit` and `report` read."""
    from review_queue import export as exporting
    from review_queue import tasks, transfer

    suffix = out.suffix.lower()
    if suffix not in ("", ".jsonl", ".ndjson", ".json", ".csv"):
        raise click.BadParameter("the name must end in .jsonl or .csv.", param_hint="--out")
    write = exporting.write_csv if suffix == ".csv" else exporting.write_jsonl
    with transfer.existing(db) as database, database.read() as session:
        wanted = exporting.Selection(
            everything=everything,
            task_id=tasks.named(session, task).id if task is not None else None,
            model=exporting.known_model(session, model) if model is not None else None,
            since=since,
            before=until,
        )
        with _output(out) as file:
            count = write(exporting.records(session, wanted), file)
    piped = str(out) == "-"
    message = f"Exported {counted(count, 'item')}" + ("." if piped else f" to {out}.")
    if not count and not everything:
        message += " No verdict matches; --all includes accepted and waiting items."
    click.echo(message, err=piped)


@contextmanager
def _output(out: Path) -> Iterator[TextIO]:
    from review_queue.files import replacing

    if str(out) == "-":
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
        yield sys.stdout
        return
    with (
        replacing(out) as partial,
        partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        yield file


def _cutoff(context: click.Context, option: click.Parameter, value: str | None) -> datetime | None:
    if value is None:
        return None
    if not (match := re.fullmatch(r"(\d{1,5}) ?(d|days?|h|hours?)?", value.strip().lower())):
        raise click.BadParameter(f"{quoted(value)} is not an age. Write it as 90d or 12h.")
    hours = int(match[1]) * (1 if (match[2] or "d").startswith("h") else 24)
    return datetime.now(UTC) - timedelta(hours=hours)


@click.command()
@click.option("--id", "keys", metavar="ID", multiple=True, help="An item's id; may be repeated.")
@click.option(
    "--older-than", metavar="AGE", callback=_cutoff, help="Items enqueued longer ago: 90d or 12h."
)
@click.option("--task", metavar="NAME", help="Only in this task.")
@click.option("--yes", is_flag=True, help="Do not ask first.")
@db_option
def purge(
    keys: tuple[str, ...], older_than: datetime | None, task: str | None, yes: bool, db: str | None
) -> None:
    """Erase items' text, evidence and notes for good. Ids, labels and figures stay."""
    from review_queue import purging, tasks, transfer

    if not keys and older_than is None:
        raise click.UsageError("Say what to purge, with --id or --older-than.")
    with transfer.existing(db) as database:
        with database.read() as session:
            within = tasks.named(session, task) if task is not None else None
            chosen = purging.choose(session, keys=keys, before=older_than, task=within)
            total, waiting = purging.count(session, chosen)
        if total and not yes:
            unfinished = f", {waiting:,} of them still waiting for a person" if waiting else ""
            click.confirm(f"Erase {counted(total, 'item')}{unfinished}?", abort=True)
        purged = purging.purge(database, chosen) if total else 0
    click.echo(f"Purged {counted(purged, 'item')}.")
