"""The lead's dashboard, and its forms for a task's limits and calibrators."""

from typing import Any

from flask import Blueprint, flash, render_template, request, url_for
from flask.typing import ResponseReturnValue
from sqlalchemy.orm import Session

from review_queue.calibrators import history
from review_queue.dashboard import figures, limit_form
from review_queue.dashboard.guarantee import Guarantee, as_percent, guarantee_of, limits_in
from review_queue.dashboard.task_rates import read_groups, read_rates, recent_error
from review_queue.db.models import Learning, StoredCalibrator, Task
from review_queue.errors import Busy, QueueError
from review_queue.live.status import live_status
from review_queue.pages import forms
from review_queue.pages.context import chosen_task, database, get_or_404, see_other
from review_queue.pages.roles import allow
from review_queue.rates import Rates, sentences
from review_queue.tasks import settings

pages = Blueprint("dashboard", __name__)

GROUP_TEXTS = 100_000
"""Groups need each text's fields, and this many take a second or two to read."""
LABELS_SHOWN = 50
CALIBRATORS_SHOWN = 20
_SHORT_LIST = 8


@pages.get("/dashboard")
@allow("lead")
def index() -> ResponseReturnValue:
    with database().read() as session:
        return _page(session, chosen_task(session))


@pages.post("/dashboard/<id:task_id>/learn")
@allow("lead")
def learn(task_id: int) -> ResponseReturnValue:
    with database().write() as session:
        history.request_learning(session, get_or_404(session, Task, task_id).id)
    return see_other("dashboard.index", task=task_id)


@pages.post("/dashboard/<id:task_id>/limits")
@allow("lead")
def save_limits(task_id: int) -> ResponseReturnValue:
    with database().read() as session:  # this counts all items, so it holds up no writer
        task = get_or_404(session, Task, task_id)
        guarantee = guarantee_of(session, task, read_rates(session, task))
        labels, guaranteed = limit_form.labels_of(guarantee), bool(guarantee.proven)
    try:
        with database().write() as session:
            stale = forms.changed(limit_form.stored(history.locked(session, task_id), labels))
            if not stale:
                _set_limits(session, task_id, labels, guaranteed=guaranteed)
    except Busy:
        raise
    except QueueError as error:
        return _refused(task_id, f"{error.message} Nothing was saved.", 400, typed=request.form)
    if stale:
        problem = (
            f"Nothing was saved, because the task's {' and '.join(stale)} changed while you "
            "edited. The form now shows the limits in force."
        )
        return _refused(task_id, problem, 409, typed={})
    flash("The limits are saved.")
    return see_other("dashboard.index", task=task_id)


@pages.post("/dashboard/<id:task_id>/calibrator")
@allow("lead")
def choose_calibrator(task_id: int) -> ResponseReturnValue:
    """Go back to the calibrator that the form names. If it names none, let `learn` choose."""
    digest = request.form.get("digest")
    with database().write() as session:
        learning = history.locked(session, get_or_404(session, Task, task_id).id)
        stale = forms.changed(_choice(learning))
        if digest and not stale:
            proven = history.go_back(session, task_id, digest).state == "proven"
            guarantee = "Its own guarantee applies" if proven else "Nothing is guaranteed"
            _question(
                task_id,
                about=digest,
                title=f"Go back to calibrator {digest}?",
                consequence=(
                    "The next run of learn routes the stored texts again with it, which may reopen "
                    f"accepted ones and close open ones. Verdicts stay. {guarantee} until you let "
                    "learn choose again."
                ),
                yes="Go back",
            )
        elif not stale:
            history.follow_newest(session, task_id)
    if stale:
        problem = "Nothing was changed, because the calibrator in force has changed meanwhile."
        return _refused(task_id, problem, 409)
    flash("The texts will be routed again at the next run of learn.")
    return see_other("dashboard.index", task=task_id)


def _set_limits(session: Session, task_id: int, labels: list[str], *, guaranteed: bool) -> None:
    max_error, max_miss = limit_form.sent(labels)
    if guaranteed and max_error is None and not max_miss:
        _question(
            task_id,
            about="no limits",
            title="Remove every limit?",
            consequence="The guarantee ends, and a later one must be proven afresh.",
            yes="Remove them",
        )
    history.set_limits(session, task_id, max_error=max_error, max_miss=max_miss)


def _choice(learning: Learning) -> dict[str, object]:
    return {"calibrator": learning.calibrator, "pinned": bool(learning.pinned)}


def _question(task_id: int, *, about: str, title: str, consequence: str, yes: str) -> None:
    back = url_for("dashboard.index", task=task_id)
    forms.Question(about=about, title=title, consequences=[consequence], yes=yes, back=back).ask()


def _refused(task_id: int, problem: str, status: int, **values: object) -> tuple[str, int]:
    with database().read() as session:
        return _page(session, session.get_one(Task, task_id), problem=problem, **values), status


def _page(session: Session, task: Task | None, **values: object) -> str:
    found = figures.overview(session, task)
    guarantees = {each: guarantee_of(session, each, rates) for each, rates in found.rates.items()}
    only = next(iter(guarantees.values())) if len(guarantees) == 1 else None
    return render_template(
        "dashboard.html",
        say=sentences,
        as_percent=as_percent,
        limits_in=limits_in,
        task_id=task.id if task else None,
        tasks=settings.all_tasks(session),
        whole=found.whole,
        parts=found.parts,
        guarantees=guarantees,
        live=live_status(session, only.task.id if only else None),
        shortages=settings.shortages(session),
        days=figures.decisions_by_day(session),
        people=figures.pace(session),
        runs=figures.runs(session, task),
        **(_of_one_task(session, only) if only else {}),
        **values,
    )


def _of_one_task(session: Session, guarantee: Guarantee) -> dict[str, Any]:
    task, rates, limited = guarantee.task, guarantee.rates.newest, guarantee.limited_labels
    labels = limit_form.labels_of(guarantee)
    by = request.args.get("by")
    return {
        "guarantee": guarantee,
        "rates": rates,
        "recent": recent_error(session, task, rates),
        **_label_rows(rates, limited),
        "limit_fields": limit_form.fields(guarantee),
        "limits_version": forms.version(limit_form.stored(guarantee.learning, labels)),
        "calibrators": _history(session, guarantee),
        "calibrator_version": forms.version(_choice(guarantee.learning)),
        "columns": settings.columns(session, task)[0],
        "by": by,
        "groups": by and read_groups(session, task, rates, by, limited=limited, latest=GROUP_TEXTS),
    }


def _label_rows(rates: Rates, limited: list[str]) -> dict[str, list[str]]:
    """In a long list, the labels of which nothing can be told are folded away."""
    listed = list(dict.fromkeys([*limited, *rates.by_label]))[:LABELS_SHOWN]
    scarce = [
        label
        for label in listed
        if len(listed) > _SHORT_LIST
        and label not in limited
        and not (rates.of(label).missed.enough or rates.of(label).wrongly_accepted.enough)
    ]
    return {"labels": [x for x in listed if x not in scarce], "scarce_labels": scarce}


def _history(session: Session, guarantee: Guarantee) -> list[StoredCalibrator]:
    """The latest calibrators, and the one in force however old it is."""
    listed = history.calibrators_of(session, guarantee.task.id)
    return [x for n, x in enumerate(listed) if n < CALIBRATORS_SHOWN or x is guarantee.in_force]
