"""`secondlook serve`."""

from datetime import timedelta
from typing import Any

import click

from review_queue import limits
from review_queue.commands.shared import db_option


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8000,
    show_default=True,
    help="0 takes any free port.",
)
@click.option(
    "--public-url",
    metavar="URL",
    help="Where people reach the site through a proxy, such as https://example.org/queue.",
)
@click.option(
    "--trusted-proxy",
    metavar="ADDRESS",
    help="Take visitors' addresses from the X-Forwarded-For header of this proxy, "
    "or of any in a network such as 10.0.0.0/8.",
)
@click.option(
    "--lease",
    metavar="MINUTES",
    type=click.IntRange(1, 24 * 60),
    default=limits.LEASE.seconds // 60,
    show_default=True,
    help="How long an item stays with a moderator who has walked away.",
)
@click.option(
    "--threads",
    type=click.IntRange(1, 64),
    default=4,
    show_default=True,
    help="Threads that are kept for the pages, however busy the API is.",
)
@click.option(
    "--api-threads",
    type=click.IntRange(1, 256),
    default=64,
    show_default=True,
    help="Further threads, for API requests that store something or wait.",
)
@db_option
def serve(db: str | None, lease: int, **options: Any) -> None:
    """Open the review site. The first start prints a link that creates the first lead."""
    from review_queue.web import server

    server.run(db, lease=timedelta(minutes=lease), **options)
