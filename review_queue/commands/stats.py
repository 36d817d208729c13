"""`secondlook stats`."""

import json
from typing import TYPE_CHECKING

import click

from review_queue.commands.shared import db_option, echo_table, reading
from review_queue.wording import age, counted, percent

if TYPE_CHECKING:
    from review_queue.dashboard.figures import Figures, Share


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with each run's totals.")
@click.option("--task", metavar="NAME", help="Only this task.")
@db_option
def stats(as_json: bool, task: str | None, db: str | None) -> None:
    """Show the backlog, agreement, and how often the model is wrong."""
    from review_queue.dashboard import figures
    from review_queue.tasks import settings

    with reading(db) as session:
        chosen = settings.task_named(session, task) if task is not None else None
        if as_json:
            click.echo(json.dumps(figures.as_json(session, chosen), indent=2))
            return
        whole, parts = figures.measure(session, chosen)
        click.echo(
            f"{counted(whole.items, 'item')} for review, of {whole.scored:,} scored; "
            f"{whole.waiting:,} waiting."
        )
        if parts:
            head = ("task", "accepted", "open", "disputed", "decided", "oldest", "alpha")
            click.echo()
            echo_table(
                (*head, "overruled", "audited error (95% interval)"),
                *(_row(each.name, part) for each, part in parts.items()),
            )


def _row(name: str, part: "Figures") -> tuple[str, ...]:
    return (
        name,
        *(f"{part.states[state]:,}" for state in ("accepted", "open", "disputed", "decided")),
        age(part.oldest) if part.oldest else "-",
        "-" if part.alpha is None else f"{part.alpha:.2f}",
        _share(part.overruled),
        _share(part.audit_error, with_interval=True),
    )


def _share(share: "Share", *, with_interval: bool = False) -> str:
    if share.rate is None or share.interval is None:
        return "-"
    interval = f" ({' to '.join(map(percent, share.interval))})" if with_interval else ""
    return f"{percent(share.rate)} of {share.of:,}{interval}"
