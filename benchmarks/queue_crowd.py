"""Fifty clients make 20,000 decisions over HTTP, while the server is killed ten times.

Run as `python -m benchmarks.queue_crowd sqlite` or `... postgresql --servers 2`. It fails if a
decision is lost or doubled, or if any response is not the expected one.
"""

import tempfile
import time
from pathlib import Path

import click

from benchmarks.queue_speed import databases
from review_queue.db.engine import open_database
from tests.review_queue.crowd import Crowd
from tests.review_queue.support import Queue


@click.command()
@click.argument("kind", type=click.Choice(["sqlite", "postgresql"]))
@click.option("--servers", default=1, type=click.IntRange(1))
def main(kind: str, servers: int) -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        databases(kind, Path(folder)) as new_database,
        open_database(new_database()) as database,
    ):
        crowd = Crowd(Queue(database), clients=50, decisions=20_000)
        start = time.perf_counter()
        crowd.work(servers=servers, kills=10)
        seconds = time.perf_counter() - start
        crowd.check()
    print(
        f"{len(crowd.acknowledged):,} decisions acknowledged and stored once each, in "
        f"{seconds:.0f} s; {crowd.resent} sendings got no answer and were repeated; "
        f"responses by status: {dict(crowd.statuses)}"
    )


if __name__ == "__main__":
    main()
