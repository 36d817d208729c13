"""`secondlook db`: upgrade, backup, copy and compact."""

from pathlib import Path

import click

from review_queue.commands.shared import db_option
from review_queue.errors import QueueError
from review_queue.wording import counted


@click.group("db")
def database() -> None:
    """Upgrade, back up, move or compact the queue's database."""


@database.command()
@db_option
def upgrade(db: str | None) -> None:
    """Create the tables, or bring those of an older release up to date."""
    from review_queue.db.engine import open_database

    with open_database(db, prepare=False) as queue:
        queue.upgrade()
        click.echo(f"The queue at {queue} is up to date.")


@database.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@db_option
def backup(file: Path, db: str | None) -> None:
    """Save the queue as one SQLite FILE, while it stays in use."""
    from review_queue.db import transfer
    from review_queue.db.engine import open_database

    with open_database(db, must_exist=True, prepare=False) as source:
        transfer.backup(source, file)
        click.echo(f"Saved the queue at {source} to {file}.")


@database.command()
@click.argument("target")
@db_option
def copy(target: str, db: str | None) -> None:
    """Copy the whole queue into the empty database at the URL TARGET.

    This moves a queue from SQLite to PostgreSQL, and restores a backup. Stop the site first:
    what is decided after the copy has begun stays behind.
    """
    from review_queue.db import transfer
    from review_queue.db.engine import open_database

    if not target.strip():
        raise QueueError("The target is empty. Give a URL such as postgresql://user@host/name.")
    with open_database(db, must_exist=True) as source, open_database(target) as new:
        counts = transfer.copy(source, new)
        copied = [counted(counts[f"{noun}s"], noun) for noun in ("item", "decision", "user")]
        click.echo(f"Copied {', '.join(copied)} to {new}. Set SECONDLOOK_DB to use it.")


@database.command()
@db_option
def compact(db: str | None) -> None:
    """Rewrite a SQLite queue's file, which frees room and removes all traces of purged texts.

    Decisions wait until it ends, so choose a quiet time.
    """
    from review_queue.db import jobs
    from review_queue.db.engine import open_database
    from review_queue.retention import scrubbing

    with open_database(db, must_exist=True) as queue:
        if queue.file is None:
            raise QueueError("This command is for SQLite. On PostgreSQL, run VACUUM FULL.")
        jobs.finish(queue)
        if problem := scrubbing.scrub(queue, rewrite="always"):
            raise QueueError(f"{problem} Try again once that has changed.")
        click.echo(f"Rewrote the queue at {queue}.")
