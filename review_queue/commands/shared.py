"""The option, the transactions and the output that the commands have in common."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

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


def echo_table(*rows: Sequence[object]) -> None:
    cells = [[visible(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())
