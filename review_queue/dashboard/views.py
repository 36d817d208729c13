"""The lead's dashboard."""

from flask import Blueprint, render_template
from flask.typing import ResponseReturnValue

from review_queue.dashboard import figures
from review_queue.pages.context import chosen_task, database
from review_queue.pages.roles import allow
from review_queue.tasks import settings

pages = Blueprint("dashboard", __name__)


@pages.get("/dashboard")
@allow("lead")
def index() -> ResponseReturnValue:
    with database().read() as session:
        task = chosen_task(session)
        whole, parts = figures.measure(session, task)
        only = next(iter(parts)) if len(parts) == 1 else None
        return render_template(
            "dashboard.html",
            task_id=task.id if task else None,
            tasks=settings.all_tasks(session),
            whole=whole,
            parts=parts,
            recent=figures.recent_audit_error(session, only) if only else None,
            days=figures.decisions_by_day(session),
            people=figures.pace(session),
            runs=figures.runs(session, task),
        )
