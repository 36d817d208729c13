"""`secondlook work`."""

import logging
import signal
from contextlib import suppress
from datetime import timedelta

import click


@click.command(short_help="Score texts as they arrive, learn, and send webhooks.")
@click.option("--task", "tasks", metavar="NAME", multiple=True, help="Only this task; repeatable.")
@click.option(
    "--batch",
    type=click.IntRange(1, 1000),
    default=64,
    show_default=True,
    help="The most texts to take at a time.",
)
@click.option(
    "--lease",
    metavar="SECONDS",
    type=click.IntRange(1, 3600),
    default=20,
    show_default=True,
    help="How long after this worker falls silent its texts go to another.",
)
@click.option(
    "--model-args",
    "--model_args",
    default="",
    metavar="A=1,B=2",
    help="This worker's own, such as device or base_url, in place of the setup's.",
)
@click.option("--db", metavar="URL", help="The queue's database, in place of SECONDLOOK_DB.")
def work(tasks: tuple[str, ...], batch: int, lease: int, model_args: str, db: str | None) -> None:
    """Score the texts that are posted to the site, run `learn` when it is due, and send webhooks.

    Each task is scored as `secondlook score` last scored it, or as `secondlook setup` says.
    Several workers may share one queue. Ctrl-C stops this one, and nothing is lost.
    """
    from harness_plugin.pipeline.arguments import model_arguments
    from harness_plugin.worker import loop

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    for package in ("harness_plugin.pipeline", "harness_plugin.worker", "review_queue"):
        logging.getLogger(package).setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        loop.work(
            db,
            tasks or None,
            batch=batch,
            lease=timedelta(seconds=lease),
            arguments=model_arguments(model_args),
        )
