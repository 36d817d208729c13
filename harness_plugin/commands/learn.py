"""`secondlook learn`."""

import json
import math
import sys
from datetime import UTC
from pathlib import Path
from typing import Any

import click

from harness_plugin.commands.limit_options import (
    guarantee_option,
    limit_options,
    limit_share,
    limits_from,
)
from review_queue.wording import visible

_MOST_ASKED = 10_000
_DAY = click.DateTime(["%Y-%m-%d", "%Y-%m-%dT%H:%M", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%dT%H:%M:%SZ"])


def _share(context: click.Context, option: click.Parameter, value: float | None) -> float | None:
    if value is not None and (math.isnan(value) or not 0 <= value <= 1):
        raise click.BadParameter(f"{value:g} is not a share from 0 to 1. Write 5% as 0.05.")
    return value


@click.command()
@click.option("--task", metavar="NAME", help="The task, where the database has several.")
@limit_options
@click.option("--harmless", metavar="LABEL", help="The label that needs no action.")
@click.option(
    "--max-let-through",
    type=float,
    callback=limit_share,
    help="At most this share of all other texts may be accepted as the harmless label.  "
    "[default: 0.2, unless there is a --max-miss]",
)
@click.option(
    "--budget",
    type=click.IntRange(0, 10**9),
    metavar="DECISIONS_A_DAY",
    help="Take the best rule that fits this many decisions, even above the limits. 0 is no budget.",
)
@click.option("--forget-limits", is_flag=True, help="Go back to the default limits first.")
@click.option(
    "--look-again",
    type=_DAY,
    metavar="DATE",
    help="Take back the labels that were accepted from this time on, in UTC.",
)
@click.option("--until", type=_DAY, metavar="DATE", help="Only those from before this time.")
@click.option("--yes", is_flag=True, help="Do not ask before labels or a guarantee are given up.")
@click.option(
    "--ask",
    default=250,
    show_default=True,
    type=click.IntRange(0, _MOST_ASKED),
    help="The most labels to ask for at a time.",
)
@guarantee_option
@click.option(
    "--review-rate",
    type=float,
    callback=_share,
    help="With --no-require-guarantee, the least confident share to review.  [default: 0.1]",
)
@click.option(
    "--audit-rate",
    type=float,
    callback=_share,
    help="The least share of the accepted texts to audit.  [default: the cheapest]",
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
    from harness_plugin.pipeline.queueing.learned_task import LookAgain

    if out:
        check_not_the_queue(out, db)
    since, before = (options[x] and options[x].replace(tzinfo=UTC) for x in ("look_again", "until"))
    if before and not (since and since < before):
        raise click.UsageError("--until needs an earlier time for --look-again.")

    def warn(consequences: list[str]) -> None:
        click.echo(visible("\n".join(consequences)), err=True)
        if not options["yes"] and sys.stdin.isatty():  # A script has nobody to ask.
            click.confirm("Go on?", abort=True, err=True)

    kept = ("ask", "forget_limits", "require_guarantee", "review_rate", "audit_rate")
    outcome = learn_task(
        db,
        task,
        warn=warn,
        limits=limits_from(options | {"budget": options["budget"] or None}),
        look_again=since and LookAgain(since=since, before=before),
        **{name: options[name] for name in kept},
    )
    if out:
        outcome.calibrator.save(out)
    if as_json:
        keys = ("promised", "asked", "accepted_share", "no_person")
        said = {key: getattr(outcome.progress, key) for key in keys}
        click.echo(json.dumps(said | {"labels": outcome.progress.verdicts}))
    else:
        click.echo(visible("\n".join([*outcome.sentences, *([f"Wrote {out}."] if out else [])])))
