"""The lead's dashboard, and its forms for a task's limits and calibrators."""

from datetime import UTC, datetime, timedelta
from typing import Any

from flask import Blueprint, abort, flash, render_template, request, url_for
from flask.typing import ResponseReturnValue
from sqlalchemy.orm import Session

from review_queue.calibrators import history, requests
from review_queue.calibrators.requests import LookAgain, Request
from review_queue.calibrators.standing import Standing, rounded_up, standing_of
from review_queue.dashboard import figures, limit_form
from review_queue.dashboard.charts import charts
from review_queue.dashboard.task_rates import TaskRates, groupable_fields, read_groups, recent_error
from review_queue.db.models import Learning, StoredCalibrator, Task
from review_queue.errors import Busy, QueueError
from review_queue.live.status import live_status
from review_queue.pages import forms
from review_queue.pages.context import chosen_task, database, get_or_404, see_other
from review_queue.pages.roles import allow
from review_queue.quality.ceiling import disagreement_sentence
from review_queue.rates import Rates, sentences
from review_queue.tasks import settings
from review_queue.wording import exact_percent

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


@pages.get("/dashboard/details")
@allow("lead")
def details() -> ResponseReturnValue:
    with database().read() as session:
        return _details(session, chosen_task(session))


@pages.post("/dashboard/<id:task_id>/learn")
@allow("lead")
def learn(task_id: int) -> ResponseReturnValue:
    with database().write() as session:
        history.request_learning(session, get_or_404(session, Task, task_id).id)
    return see_other("dashboard.index", task=task_id)


@pages.post("/dashboard/<id:task_id>/limits")
@allow("lead")
def save_limits(task_id: int) -> ResponseReturnValue:
    try:
        with database().write() as session:
            standing = standing_of(session, settings.lock_task(session, task_id) or abort(404))
            if not (stale := forms.changed(limit_form.stored(standing))):
                _ask(session, task_id, limit_form.sent(standing), "Save these limits?", "Save them")
    except Busy:
        raise
    except QueueError as error:
        return _refused(task_id, f"{error.message} Nothing was saved.", 400, typed=request.form)
    if stale:
        problem = (
            f"Nothing was saved, because the task's {' and '.join(stale)} changed while you "
            "edited. The table shows the limits in force. Check yours, and save again."
        )
        # A field is named by its label's place, so what was typed fits the same labels only.
        return _refused(task_id, problem, 409, typed={} if "labels" in stale else request.form)
    flash("The limits are saved.")
    return see_other("dashboard.index", task=task_id)


@pages.post("/dashboard/<id:task_id>/look-again")
@allow("lead")
def look_again(task_id: int) -> ResponseReturnValue:
    try:
        days = (datetime.fromisoformat(request.form.get(x, "")) for x in ("since", "until"))
        since, last = (day.replace(tzinfo=UTC) for day in days)
        wish = Request(look_again=LookAgain(since=since, before=last + timedelta(days=1)))
    except (ValueError, OverflowError):
        return _refused(task_id, "Give the first and the last day, as in 2027-01-31.", 400)
    with database().write() as session:
        task = get_or_404(session, Task, task_id)
        asked = _ask(session, task.id, wish, "Look at these days again?", "Take them back")
    flash("The next run of learn takes them back." if asked else "No label was accepted then.")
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
            history.go_back(session, task_id, digest)
            forms.Question(
                about=digest,
                title=f"Go back to calibrator {digest}?",
                consequences=[
                    "It answers the texts that are not final yet, until you let learn choose "
                    "again. Final labels stay, and the proof goes on."
                ],
                yes="Go back",
                back=url_for("dashboard.details", task=task_id),
            ).ask()
        elif not stale:
            history.follow_newest(session, task_id)
    if stale:
        problem = "Nothing was changed, because the calibrator in force has changed meanwhile."
        return _refused(task_id, problem, 409)
    flash("The open texts will be routed again at the next run of learn.")
    return see_other("dashboard.details", task=task_id)


def _ask(session: Session, task_id: int, wish: Request, title: str, yes: str) -> bool:
    """Store a request, once the lead has agreed to what follows. Returns whether anything does."""
    if said := requests.consequences(session, task_id, wish):
        back = url_for("dashboard.index", task=task_id)
        forms.Question(about=title, title=title, consequences=said, yes=yes, back=back).ask()
    requests.take(session, task_id, wish)
    return bool(said)


def _choice(learning: Learning) -> dict[str, object]:
    return {"calibrator": learning.calibrator, "pinned": bool(learning.pinned)}


def _refused(task_id: int, problem: str, status: int, **values: object) -> tuple[str, int]:
    with database().read() as session:
        return _page(session, session.get_one(Task, task_id), problem=problem, **values), status


def _page(session: Session, task: Task | None, **values: object) -> str:
    """It reads no task's settled items, once `learn` has run."""
    tasks = settings.all_tasks(session)
    standings = [standing_of(session, each) for each in ([task] if task else tasks)]
    only = standings[0] if len(standings) == 1 else None
    return render_template(
        "dashboard.html",
        exact_percent=exact_percent,
        rounded_up=rounded_up,
        task_id=task.id if task else None,
        tasks=tasks,
        standings=standings,
        live=live_status(session, only.task.id if only else None),
        shortages=settings.shortages(session),
        **(_of_standing(session, only) if only else {}),
        **values,
    )


def _of_standing(session: Session, standing: Standing) -> dict[str, Any]:
    error = next((x.limit.share for x in standing.limits if x.limit.label is None), None)
    return {
        "standing": standing,
        "charts": charts(standing.progress.history if standing.progress else []),
        "disagreement": error and disagreement_sentence(session, standing.task, error),
        "limit_fields": limit_form.fields(standing),
        "limits_version": forms.version(limit_form.stored(standing)),
    }


def _details(session: Session, task: Task | None) -> str:
    found = figures.overview(session, task)
    return render_template(
        "dashboard/details.html",
        say=sentences,
        task_id=task.id if task else None,
        tasks=settings.all_tasks(session),
        whole=found.whole,
        parts=found.parts,
        every_rate=found.rates,
        days=figures.decisions_by_day(session),
        people=figures.pace(session),
        runs=figures.runs(session, task),
        **(_of_one_task(session, *found.rates.popitem()) if len(found.rates) == 1 else {}),
    )


def _of_one_task(session: Session, task: Task, found: TaskRates) -> dict[str, Any]:
    standing, rates, by = standing_of(session, task), found.newest, request.args.get("by")
    limited = list(standing.wanted.max_miss)
    return {
        "standing": standing,
        "task_rates": found,
        "rates": rates,
        "recent": None if found.under_learn else recent_error(session, task, rates),
        **_label_rows(rates, limited),
        "calibrators": _history(session, standing.learning),
        "calibrator_version": forms.version(_choice(standing.learning)),
        "columns": groupable_fields(session, task),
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


def _history(session: Session, learning: Learning) -> list[StoredCalibrator]:
    """The latest calibrators, and the one in force however old it is."""
    listed = enumerate(history.calibrators_of(session, learning.task_id))
    return [x for n, x in listed if n < CALIBRATORS_SHOWN or x.digest == learning.calibrator]
