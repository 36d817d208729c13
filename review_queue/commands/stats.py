"""`secondlook stats`."""

import json
from typing import TYPE_CHECKING, Any

import click

from review_queue.commands.shared import db_option, echo_table, reading
from review_queue.errors import QueueError, quoted
from review_queue.rates import GroupTable, Rates, sentences
from review_queue.wording import age, counted, percent, visible

if TYPE_CHECKING:
    from sqlalchemy.orm import Session

    from review_queue.dashboard.figures import Figures
    from review_queue.dashboard.task_rates import TaskRates
    from review_queue.db.models import Task

_TASKS_IN_FULL = 5


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with each run's totals.")
@click.option("--task", metavar="NAME", help="Only this task.")
@click.option("--by", metavar="FIELD", help="Also give the rates for each value of this field.")
@db_option
def stats(as_json: bool, task: str | None, by: str | None, db: str | None) -> None:
    """Show the backlog, what is guaranteed, and how often the model is wrong."""
    from review_queue.dashboard import figures
    from review_queue.tasks import settings

    with reading(db) as session:
        chosen = settings.task_named(session, task) if task is not None else None
        groups = {} if by is None else _groups(session, chosen, by)
        if as_json:
            found = figures.as_json(session, chosen)
            for name, table in groups.items():
                found["tasks"][name]["groups"] = [group.as_json() for group in table.groups]
            click.echo(json.dumps(found, indent=2))
        else:
            _print_queue(session, chosen)
            for name, table in groups.items():
                click.echo()
                _say(f"{name}, by {by}:", sentences.groups_summary(table))
                _print_groups(table)


def _groups(session: "Session", task: "Task | None", field: str) -> dict[str, GroupTable]:
    from review_queue.calibrators.standing import standing_of
    from review_queue.dashboard.task_rates import read_groups, read_rates
    from review_queue.tasks import settings

    tasks, tables = [task] if task else settings.all_tasks(session), {}
    for each in tasks:
        rates = read_rates(session, each)
        limited = standing_of(session, each).wanted.max_miss
        if table := read_groups(session, each, rates.newest, field, limited=limited):
            tables[each.name] = table
    if not tables:
        names = dict.fromkeys(name for each in tasks for name in settings.columns(session, each)[0])
        known = f"The fields are: {', '.join(map(quoted, names))}." if names else "They have none."
        raise QueueError(f"No text has the field {quoted(field)}. {known}")
    return tables


def _print_queue(session: "Session", task: "Task | None") -> None:
    from review_queue.calibrators.standing import standing_of
    from review_queue.dashboard import figures
    from review_queue.live.status import live_status

    found = figures.overview(session, task)
    whole = found.whole
    click.echo(
        f"{counted(whole.items, 'item')} for review, of {whole.scored:,} scored; "
        f"{whole.waiting:,} waiting."
    )
    live: dict[str, Any] = live_status(session, task.id if task else None) or {}
    _say(*(f"Warning: {problem}" for problem in live.get("problems", ())))
    if not found.parts:
        return
    head = ("task", "accepted", "open", "disputed", "decided", "oldest", "alpha", "overruled")
    click.echo()
    echo_table(
        (*head, "wrong among the accepted"),
        *((*_row(x.name, part), _error(found.rates[x].newest)) for x, part in found.parts.items()),
    )
    if len(found.parts) > _TASKS_IN_FULL:
        click.echo("\nWith --task NAME, it also prints that task's guarantee and labels.")
        return
    for each, rates in found.rates.items():
        worker_alive = (live_status(session, each.id) or {}).get("worker_alive", False)
        click.echo()
        _say(*standing_of(session, each).sentences(worker_alive=worker_alive))
        _print_rates(rates)


def _row(name: str, part: "Figures") -> tuple[str, ...]:
    overruled = part.overruled
    return (
        name,
        *(f"{part.states[state]:,}" for state in ("accepted", "open", "disputed", "decided")),
        age(part.oldest) if part.oldest else "-",
        "-" if part.alpha is None else f"{part.alpha:.2f}",
        f"{percent(overruled.share)} of {overruled.of:,}" if overruled.of else "-",
    )


def _print_rates(found: "TaskRates") -> None:
    rates = found.newest
    if not rates.texts:
        return
    _say(
        f"Automated: {sentences.automated(rates)}. Wrong among the accepted: {_error(rates)}.",
        found.basis,
        *(
            f"With {sentences.router(other)}: {sentences.automated(other)} automated. "
            f"Wrong among those: {_error(other)}."
            for other in found.others
        ),
    )
    if rates.sample.labels:
        _print_labels(rates)


def _print_labels(rates: Rates) -> None:
    click.echo()
    echo_table(
        ("right label", "missed", "accepted as it", "wrong among those"),
        *(
            (
                label,
                sentences.in_full(each.missed),
                f"{each.accepted:,}",
                sentences.in_full(each.wrongly_accepted) if each.accepted else "-",
            )
            for label, each in rates.by_label.items()
        ),
    )


def _print_groups(table: GroupTable) -> None:
    _say(
        *(
            f"{sentences.group_name(group)}: {sentences.finding(group, label)}"
            for group in table.groups
            for label in group.worse_than
        )
    )
    click.echo()
    echo_table(
        ("group", "automated", "wrong among the accepted", *(f"missed: {x}" for x in table.labels)),
        *(
            (
                sentences.group_name(group),
                sentences.in_full(group.rates.automated),
                _error(group.rates),
                *(sentences.in_full(group.rates.of(label).missed) for label in table.labels),
            )
            for group in table.groups
        ),
    )
    if table.left_out:
        click.echo(sentences.groups_left_out(table))


def _error(rates: Rates) -> str:
    return sentences.in_full(rates.error) if rates.accepted else "none accepted"


def _say(*lines: str) -> None:
    for line in filter(None, lines):
        click.echo(visible(line))
