"""The option, the transactions and the output that the commands have in common."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from review_queue.errors import quoted
from review_queue.wording import visible

if TYPE_CHECKING:
    from sqlalchemy.orm import Session

db_option = click.option(
    "--db",
    metavar="URL",
    help="The queue's database.  [default: SECONDLOOK_DB, or sqlite:///secondlook.db]",
)


@contextmanager
def reading(db: str | None) -> Iterator["Session"]:
    from review_queue.db import jobs
    from review_queue.db.engine import open_database

    with open_database(db) as database, jobs.read_between(database) as session:
        yield session


@contextmanager
def writing(db: str | None) -> Iterator["Session"]:
    from review_queue.db.engine import open_database

    with open_database(db) as database, database.write() as session:
        yield session


def hours_in(age: str) -> int:
    if not (match := re.fullmatch(r"(\d{1,5}) ?(d|days?|h|hours?)?", age.strip().lower())):
        raise click.BadParameter(f"{quoted(age)} is not an age. Write it as 90d or 12h.")
    return int(match[1]) * (1 if (match[2] or "d").startswith("h") else 24)


def echo_table(*rows: Sequence[object]) -> None:
    cells = [[visible(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())
