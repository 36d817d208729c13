"""A task's items, as the rows from which `rates` computes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, case, func, literal_column, select, type_coerce
from sqlalchemy.orm import Session

from review_queue.calibrators import learning_runs
from review_queue.contract.routes import Reason, answered_labels
from review_queue.db.columns import AnyRow
from review_queue.db.models import Item, ItemText, StoredGate, Task
from review_queue.db.predictions import read_prediction
from review_queue.rates import (
    Estimate,
    GroupTable,
    Rates,
    Row,
    Tally,
    compare_groups,
    groups_of,
    measure,
    measure_each,
    routed_by,
    sentences,
)

RECENT_LABELS = 200

_ROUTING = (Item.calibrator, Item.would_accept, Item.promised, Item.routed_label)
_SAMPLING = (Item.sample_rate, Item.held_out, Item.sampled_late, Item.verdict, Item.scores)
_AUDITED = Item.reason.is_not_distinct_from(Reason.AUDIT.value) & ~Item.audit
# The bare column is the condition of a partial index. A dropped item will never have a verdict.
_IN_SAMPLE: tuple[ColumnElement[bool], ...] = (literal_column("audit"), Item.state != "dropped")


@dataclass(frozen=True, kw_only=True)
class TaskRates:
    newest: Rates
    """Of the calibrator that routed the text that came last."""
    others: list[Rates]
    tally: Tally
    """The texts of `newest`."""
    line: dict[str, Any]
    """That last text's prediction, which has the task's labels."""
    under_learn: bool = False

    @property
    def basis(self) -> str:
        return (sentences.basis_under_learn if self.under_learn else sentences.basis)(self.newest)

    @property
    def labels(self) -> list[str]:
        return self.line.get("labels", [])

    def as_json(self) -> dict[str, Any]:
        return {
            "rates": self.newest.as_json(),
            "other_calibrators": [rates.as_json() for rates in self.others],
        }


def read_rates(session: Session, task: Task) -> TaskRates:
    """All items are counted in an index, and only the sampled ones are read."""
    if session.get(StoredGate, task.id):
        return _rates_under_learn(session, task)
    counted = select(*_ROUTING, func.count(), func.max(Item.id)).where(Item.task_id == task.id)
    tally, last = Tally(), 0
    for *routing, n, last_here in session.execute(counted.group_by(*_ROUTING)):
        tally[_routed_row(*routing)] += n
        last = max(last, last_here)
    # Grouped by the routing first, SQLite would walk the index of all items to save a sort.
    sampled = _sample_of(task).add_columns(func.count()).group_by(*_SAMPLING, *_ROUTING)
    for *columns, n in session.execute(sampled):
        tally[_routed_row(*columns)] -= n
        tally[_sampled_row(*columns)] += n

    item = session.get(Item, last)
    line = read_prediction(session, item.id, item.newest_run_id) if item else {}
    calibrator = item.calibrator if item else None
    newest, *others = measure_each(+tally, calibrator, line.get("labels", ()))
    return TaskRates(newest=newest, others=others, tally=routed_by(calibrator, +tally), line=line)


def _rates_under_learn(session: Session, task: Task) -> TaskRates:
    """This reads every item of the task."""
    scores = type_coerce(case((_AUDITED, Item.scores)), Item.scores.type)
    facts = (Item.routed_label, Item.promised, Item.sample_rate, Item.verdict, scores)
    kinds = (
        select(*(x.label(None) for x in (*facts, Item.state, _AUDITED)))
        .where(Item.task_id + 0 == task.id)
        .subquery()
    )
    tally = Tally()
    counted: Any = session.execute(select(*kinds.c, func.count()).group_by(*kinds.c))
    for label, promised, rate, verdict, own, state, audited, count in counted:
        row = _sampled_row(None, True, promised, label, rate, True, False, verdict, own)
        tally[row.under_learn(accepted=state == "accepted", audited=audited)] += count
    line = learning_runs.newest_line(session, task.id)
    rates = measure(tally, line.get("labels", ()))
    return TaskRates(newest=rates, others=[], tally=tally, line=line, under_learn=True)


def recent_error(session: Session, task: Task, rates: Rates) -> Estimate | None:
    """The error in the sample's latest verdicts, which shows a drift that the total hides."""
    if rates.error.of <= RECENT_LABELS:
        return None
    latest = (
        _sample_of(task)
        .where(Item.calibrator.is_not_distinct_from(rates.calibrator))
        .where(Item.would_accept, Item.held_out, Item.verdict.is_not(None))
        .order_by(Item.changed_at.desc())
        .limit(RECENT_LABELS)
    )
    return measure(Tally(_sampled_row(*row) for row in session.execute(latest))).error


def groupable_fields(session: Session, task: Task) -> list[str]:
    """The fields of the latest texts. Free text and ids, which seldom repeat, come last."""
    latest = select(ItemText.fields).join(Item).where(Item.task_id + 0 == task.id)
    values = defaultdict(list)
    for fields in session.scalars(latest.order_by(Item.id.desc()).limit(RECENT_LABELS)):
        for name, value in (fields or {}).items():
            values[name].append(groups_of(value))
    return sorted(values, key=lambda x: not 1 < len(set(values[x])) <= len(values[x]) / 2)


def read_groups(
    session: Session,
    task: Task,
    rates: Rates,
    field: str,
    *,
    limited: Iterable[str],
    latest: int | None = None,
) -> GroupTable | None:
    """The rates by a field, of all of the calibrator's texts or of the `latest` so many.

    It is None where none of them has the field. A purged item has no fields, and is left out.
    """
    under_learn = session.get(StoredGate, task.id) is not None
    alike = [] if under_learn else [Item.calibrator.is_not_distinct_from(rates.calibrator)]
    query = (
        select(*_ROUTING, *_SAMPLING, Item.audit, Item.state, _AUDITED, ItemText.fields)
        .join(ItemText, ItemText.item_id == Item.id)
        # "+ 0" keeps the planner on the ids, so that it can stop early and need not sort.
        .where(Item.task_id + 0 == task.id, *alike)
        .order_by(Item.id.desc())
        .limit(latest)
    )
    found = False

    def texts(rows: Iterable[AnyRow]) -> Iterator[tuple[Row, tuple[str | None, ...]]]:
        nonlocal found
        for *columns, audit, state, audited, fields in rows:
            found = found or field in (fields or ())
            row = _sampled_row(*columns) if audit or under_learn else _routed_row(*columns)
            if under_learn:
                row = row.under_learn(accepted=state == "accepted", audited=audited)
            yield row, groups_of((fields or {}).get(field))

    rows = session.connection().execute(query.execution_options(yield_per=1000))
    table = compare_groups(texts(rows), limited)
    return table if found else None


def _sample_of(task: Task) -> Any:
    return select(*_ROUTING, *_SAMPLING).where(Item.task_id == task.id, *_IN_SAMPLE)


def _routed_row(*columns: Any) -> Row:
    return Row(*columns[: len(_ROUTING)])


def _sampled_row(*columns: Any) -> Row:
    sample_rate, held_out, late, verdict, scores = columns[len(_ROUTING) :]
    row = _routed_row(*columns)
    return row._replace(
        answer=tuple(answered_labels(row.label, scores)) if scores else (),
        sampled=True,
        sample_rate=sample_rate,
        held_out=held_out,
        late=late,
        verdict=tuple(verdict or ()),
    )
