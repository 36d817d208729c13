"""The lead's pages for a task's settings and guidelines."""

from typing import Any

from flask import Blueprint, abort, flash, render_template, request
from flask.typing import ResponseReturnValue
from sqlalchemy.orm import Session

from review_queue.calibrators import history
from review_queue.db.models import Task
from review_queue.errors import Busy, QueueError
from review_queue.pages import forms, typesetting
from review_queue.pages.context import current_user, database, get_or_404, int_parameter, see_other
from review_queue.pages.roles import allow
from review_queue.tasks import authors, settings
from review_queue.wording import counted

pages = Blueprint("tasks", __name__)

Values = dict[str, Any]
"""A task's settings, by the names of the form's fields."""

_WORDS = {
    "guidelines": "the guidelines",
    "decisions": "the number of decisions",
    "labels": "the labels for each text",
    "second_opinions": "the share of second opinions",
    "show_author": "whether the author is shown",
    "group_near_copies": "whether near-copies are grouped",
    "show_guess": "whether the guess is shown",
    "show_columns": "the fields that moderators see",
    "require_guarantee": "whether a guarantee is required",
}


@pages.get("/tasks")
@allow("lead")
def index() -> ResponseReturnValue:
    with database().read() as session:
        rows = [
            (task, settings.guidelines(session, task.id)) for task in settings.all_tasks(session)
        ]
        return render_template("tasks.html", rows=rows, warnings=settings.shortages(session))


@pages.get("/tasks/<id:task_id>")
@allow("lead")
def edit(task_id: int, edits: Values | None = None, **notices: object) -> str:
    """The form is always made from the settings in force, with a sender's `edits` on top."""
    with database().read() as session:
        task = get_or_404(session, Task, task_id)
        columns, shown = settings.columns(session, task)
        stored = _stored(session, task, shown)
        values = stored | (edits or {})
        return render_template(
            "task.html",
            task=task,
            values=values,
            version=forms.version(stored),
            columns=dict.fromkeys([*map(typesetting.as_edited, columns), *values["show_columns"]]),
            watched=authors.watched(session, task.id),
            versions=settings.versions(session, task.id),
            shortage=settings.shortage(task, settings.count_people(session)),
            **notices,
        )


@pages.post("/tasks/<id:task_id>")
@allow("lead")
def save(task_id: int) -> ResponseReturnValue:
    sent = _sent()
    edits = {name: sent[name] for name in forms.changed(sent)}
    with database().read() as session:  # these may read many items, so they hold up no writer
        task = get_or_404(session, Task, task_id)
        _, shown = settings.columns(session, task)
        warning = settings.lowering_warning(session, task, sent["decisions"])
    try:
        with database().write() as session:
            task = settings.lock_task(session, task_id) or abort(404)
            stored = _stored(session, task, shown)
            news = {name: value for name, value in edits.items() if value != stored[name]}
            by_others = [name for name in forms.changed(stored) if stored[name] != sent[name]]
            stale = bool(news and by_others)
            unwarned = warning and request.form.get("confirmed") != str(sent["decisions"])
            undecided = "guidelines" in news and "rules" not in request.form
            undecided = undecided and settings.has_proof(session, task)
            if not stale and not unwarned and not undecided:
                _apply(session, task, news)
    except Busy:
        raise
    except QueueError as error:
        return edit(task_id, edits, problem=error.message), 400
    if stale:
        return edit(task_id, edits, problem=_refusal(by_others, edits)), 409
    if news and (unwarned or undecided):
        return edit(task_id, edits, lowering=warning, asks_about_rules=undecided), 409
    settled = settings.settle_ready(database(), task_id) if "decisions" in edits else 0
    done = "Saved." if edits else "You changed nothing. These are the settings in force."
    flash(f"{done} That settled {counted(settled, 'item')}." if settled else done)
    return see_other("tasks.edit", task_id=task_id)


def _stored(session: Session, task: Task, shown: list[str]) -> Values:
    guidelines = settings.guidelines(session, task.id)
    modes = {value: word for word, value in settings.LABEL_MODES.items()}
    shown = shown if task.show_columns is None else task.show_columns
    return {
        "guidelines": typesetting.as_edited(guidelines.text if guidelines else ""),
        "decisions": task.decisions_needed,
        "labels": modes[task.multi_label],
        "second_opinions": f"{100 * task.second_opinions:g}",
        "show_author": task.show_author,
        "group_near_copies": task.group_near_copies,
        "show_guess": task.show_guess,
        "show_columns": list(map(typesetting.as_edited, shown)),
        "require_guarantee": bool(task.require_guarantee),
    }


def _sent() -> Values:
    form = request.form
    if form.get("labels", "auto") not in settings.LABEL_MODES:
        abort(400, "“labels” must be auto, one or several.")
    columns = [*form.getlist("show_columns"), *filter(None, [form.get("column", "").strip()])]
    return {
        "guidelines": typesetting.as_edited(form.get("guidelines", "")).strip(),
        "decisions": int_parameter("decisions") or 0,
        "labels": form.get("labels", "auto"),
        "second_opinions": form.get("second_opinions", "").strip(),
        "show_author": "show_author" in form,
        "group_near_copies": "group_near_copies" in form,
        "show_guess": "show_guess" in form,
        "show_columns": list(dict.fromkeys(map(typesetting.as_edited, columns))),
        "require_guarantee": "require_guarantee" in form,
    }


def _apply(session: Session, task: Task, news: Values) -> None:
    for name, value in news.items():
        if name == "guidelines":
            changed, author = request.form.get("rules") != "same", current_user().name
            settings.set_guidelines(session, task, value, author=author, rules_changed=changed)
        elif name == "require_guarantee":
            history.set_requirement(session, task, value)
        elif name == "decisions":
            settings.set_decisions_needed(task, value)
        elif name == "second_opinions":
            settings.set_second_opinions(task, _share(value))
        elif name == "labels":
            task.multi_label = settings.LABEL_MODES[value]
        else:
            setattr(task, name, value)


def _share(percent: str) -> float:
    try:
        return float(percent) / 100
    except ValueError:
        raise QueueError("Give the second opinions in per cent, such as 5.") from None


def _refusal(by_others: list[str], edits: Values) -> str:
    what = " and ".join(_WORDS[name] for name in by_others)
    clashes = " and ".join(_WORDS[name] for name in by_others if name in edits)
    outlook = (
        f"Saving again replaces theirs with yours for {clashes}." if clashes else "Save again."
    )
    return (
        f"Nothing was saved, because someone changed {what} while you edited. "
        f"The form now has your changes on top of theirs. {outlook}"
    )
