"""The lead's pages for a task's settings and guidelines."""

from flask import Blueprint, abort, flash, render_template, request
from flask.typing import ResponseReturnValue
from sqlalchemy.orm import Session

from review_queue.db.engine import Lock, lock
from review_queue.db.models import Task
from review_queue.errors import Busy, QueueError
from review_queue.pages.context import current_user, database, get_or_404, int_parameter, see_other
from review_queue.pages.roles import allow
from review_queue.tasks import settings

pages = Blueprint("tasks", __name__)


@pages.get("/tasks")
@allow("lead")
def index() -> ResponseReturnValue:
    with database().read() as session:
        rows = [
            (task, settings.guidelines(session, task.id)) for task in settings.all_tasks(session)
        ]
        return render_template("tasks.html", rows=rows)


@pages.get("/tasks/<id:task_id>")
@allow("lead")
def edit(task_id: int, problem: str | None = None) -> ResponseReturnValue:
    with database().read() as session:
        task = get_or_404(session, Task, task_id)
        versions = settings.versions(session, task.id)
        page = render_template("task.html", task=task, versions=versions, problem=problem)
    return page, 400 if problem else 200


@pages.post("/tasks/<id:task_id>")
@allow("lead")
def save(task_id: int) -> ResponseReturnValue:
    mode = request.form.get("labels", "auto")
    if mode not in settings.LABEL_MODES:
        abort(400, "“labels” must be auto, one or several.")
    try:
        with database().write() as session:
            lock(session, Lock.BULK)
            task = get_or_404(session, Task, task_id)
            _save_guidelines(session, task)
            task.show_guess = "show_guess" in request.form
            task.multi_label = settings.LABEL_MODES[mode]
            settings.set_decisions_needed(session, task, int_parameter("decisions") or 0)
    except Busy:
        raise
    except QueueError as error:
        return edit(task_id, error.message)
    flash("Saved.")
    return see_other("tasks.edit", task_id=task_id)


def _save_guidelines(session: Session, task: Task) -> None:
    current = settings.guidelines(session, task.id)
    added = settings.set_guidelines(
        session, task, request.form.get("guidelines", ""), author=current_user().name
    )
    if added and current and current.version != int_parameter("version"):
        raise QueueError(
            f"The guidelines were changed while you edited them; see version {current.version} "
            "below. Save again to replace it with yours."
        )
