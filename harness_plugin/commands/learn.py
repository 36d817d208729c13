"""`secondlook learn`."""

import json
import math
from pathlib import Path
from typing import Any

import click

from harness_plugin.commands.limit_options import limit_options, limits_from

_MOST_ASKED = 10_000


def _share(context: click.Context, option: click.Parameter, value: float | None) -> float | None:
    if value is not None and (math.isnan(value) or not 0 <= value <= 1):
        raise click.BadParameter(f"{value:g} is not a share from 0 to 1. Write 5% as 0.05.")
    return value


@click.command()
@click.option("--task", metavar="NAME", help="The task, where the database has several.")
@limit_options
@click.option("--forget-limits", is_flag=True, help="Drop the limits that were set before.")
@click.option(
    "--ask",
    default=250,
    show_default=True,
    type=click.IntRange(0, _MOST_ASKED),
    help="The most labels to ask for at a time.",
)
@click.option(
    "--require-guarantee/--no-require-guarantee",
    default=None,
    help="Whether every text goes to a person while nothing is guaranteed.",
)
@click.option(
    "--review-rate",
    type=float,
    callback=_share,
    help="The least confident share to review while nothing is guaranteed.  [default: 0.1]",
)
@click.option(
    "--audit-rate",
    type=float,
    callback=_share,
    help="The share of all texts to review at random.  [default: that of each run]",
)
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also write the calibrator to this file.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object in place of words.")
@click.option(
    "--db",
    metavar="URL",
    help="The queue's database.  [default: SECONDLOOK_DB, or sqlite:///secondlook.db]",
)
def learn(
    task: str | None, db: str | None, out: Path | None, as_json: bool, **options: Any
) -> None:
    """Learn from the queue's verdicts, prove the limits, and ask for the next labels.

    Review what it asks for, and run it again, as often as you like. It remembers the limits and
    rates, and loads no model.
    """
    from harness_plugin.learning.job import learn_task
    from harness_plugin.pipeline.queueing.calibrators import check_not_the_queue

    if out:
        check_not_the_queue(out, db)
    limits = limits_from(options)
    rest = {name: value for name, value in options.items() if name not in type(limits).model_fields}
    outcome = learn_task(db, task, limits=limits, **rest)
    if out:
        outcome.calibrator.save(out)
    if as_json:
        keys = ("promised", "labels", "asked", "accepted_share")
        click.echo(json.dumps({key: getattr(outcome, key) for key in keys}))
    else:
        click.echo("\n".join([*outcome.sentences, *([f"Wrote {out}."] if out else [])]))
