"""`secondlook export`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TextIO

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
    """Write people's verdicts, in the form that `fit` and `report` read."""
    from review_queue.db.engine import open_database
    from review_queue.exports import formats, records
    from review_queue.tasks import settings

    suffix = out.suffix.lower()
    if suffix not in ("", ".jsonl", ".ndjson", ".json", ".csv"):
        raise click.BadParameter("the name must end in .jsonl or .csv.", param_hint="--out")
    write = formats.write_csv if suffix == ".csv" else formats.write_jsonl
    with open_database(db, must_exist=True) as database, database.read() as session:
        wanted = records.Selection(
            everything=everything,
            task_id=settings.task_named(session, task).id if task is not None else None,
            model=records.known_model(session, model) if model is not None else None,
            since=since,
            before=until,
        )
        with _output(out) as file:
            count = write(records.read(session, wanted), file)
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
