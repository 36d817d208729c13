"""`secondlook enqueue`."""

from typing import BinaryIO

import click

import review_queue
from review_queue.commands.shared import db_option
from review_queue.contract.text import read_lines
from review_queue.errors import BadLine, QueueError


@click.command()
@click.argument("file", type=click.File("rb"))
@db_option
def enqueue(file: BinaryIO, db: str | None) -> None:
    """Store a predictions file (- for standard input), and queue its doubtful lines.

    Either every line is stored or none is. Enqueueing a file again changes nothing. Enqueueing
    the output of `apply` closes the open items that no longer need a person.
    """
    try:
        result = review_queue.enqueue(read_lines(file), db)
    except BadLine as error:
        raise QueueError(f"{file.name}, line {error.number}: {error.cause}") from None
    click.echo(result)
