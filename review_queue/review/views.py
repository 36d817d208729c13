"""The moderator's pages."""

from typing import cast, get_args

from flask import Blueprint, abort, flash, render_template, request
from flask.typing import ResponseReturnValue
from sqlalchemy.orm import Session

from review_queue.db.models import Action, Decision, Item, Task
from review_queue.errors import QueueError
from review_queue.pages.context import (
    chosen_task,
    current_user,
    database,
    get_or_404,
    int_parameter,
    lease,
    see_other,
)
from review_queue.pages.roles import allow
from review_queue.review import decisions, leases, tickets
from review_queue.review.decisions import Outcome
from review_queue.tasks import settings

pages = Blueprint("review", __name__)

_NOTICES = {
    Outcome.TOO_LATE: "A lead dealt with that item meanwhile. Your decision is in its history.",
    Outcome.PURGED: "That item was purged meanwhile, so it needs no decision.",
}


@pages.get("/")
@allow("moderator")
def home() -> ResponseReturnValue:
    return see_other("review.next_item")


@pages.get("/review")
@allow("moderator")
def next_item() -> ResponseReturnValue:
    with database().write(durable=False) as session:  # a lost lease only frees its item
        task = chosen_task(session)
        if "switch" in request.args:
            leases.release(session, current_user().id)
            return see_other("review.next_item", task=int_parameter("task"))
        item = leases.claim(session, current_user().id, int_parameter("task"), lease())
        shown = tickets.show(session, item) if item else None
        if shown and shown.ticket.guess_visible:
            decisions.mark_guess_seen(session, shown.item.id, current_user().id)
    with database().read() as session:
        if shown is None:
            backlog = leases.backlog(session, current_user().id, int_parameter("task"))
            return render_template("empty.html", backlog=backlog, **_page_context(session, task))
        note = _undone_note(session, shown.item)
        return render_template(
            "review.html", shown=shown, note=note, **_page_context(session, task)
        )


@pages.post("/review")
@allow("moderator")
def decide() -> ResponseReturnValue:
    action = request.form.get("action", "label")
    if action not in get_args(Action):
        abort(400, "The action must be label, skip or escalate.")
    with database().write() as session:
        shown, task = tickets.from_form(session), chosen_task(session)
        try:
            labels = shown.chosen_labels() if action == "label" and shown.prediction else None
            note = tickets.note()
        except QueueError as error:
            if not shown.prediction:
                raise
            context = _page_context(session, task) | {"shown": shown, "problem": error.message}
            return render_template("review.html", **context), 400
        outcome = decisions.decide(session, shown.ticket, cast(Action, action), labels, note)
    if outcome is Outcome.ALREADY_DECIDED:
        abort(409, "You have already decided that item, and that stands. To change it, undo it.")
    if outcome in _NOTICES:
        flash(_NOTICES[outcome])
    return see_other("review.next_item", task=int_parameter("task"))


@pages.post("/review/undo")
@allow("moderator")
def undo() -> ResponseReturnValue:
    task_id = int_parameter("task")
    with database().write() as session:
        try:
            undone = decisions.undo(
                session, current_user().id, int_parameter("decision") or 0, lease()
            )
        except QueueError as error:
            flash(error.message)
            return see_other("review.next_item", task=task_id)
        item = session.get_one(Item, undone.item_id)
    if item.state != "open":
        flash("Your decision is withdrawn. That item needs no other from you.")
    return see_other("review.next_item", task=task_id and item.task_id, undone=undone.id)


@pages.post("/review/skipped")
@allow("moderator")
def show_skipped() -> ResponseReturnValue:
    with database().write() as session:
        leases.forget_skips(session, current_user().id)
    return see_other("review.next_item", task=int_parameter("task"))


@pages.get("/review/<id:item_id>/why")
@allow("moderator")
def why(item_id: int) -> ResponseReturnValue:
    with database().write() as session:
        item = get_or_404(session, Item, item_id)
        if current_user().role != "lead" and not decisions.has_decided(
            session, item.id, current_user().id
        ):
            abort(403, "The model's guess stays hidden until you have decided the item.")
        decisions.mark_guess_seen(session, item.id, current_user().id)
        shown = tickets.show(session, item)
    return render_template("why.html", shown=shown, task_id=int_parameter("task"))


def _page_context(session: Session, task: Task | None) -> dict[str, object]:
    """What the review page shows around the item."""
    task_id = task.id if task else None
    return {
        "task_id": task_id,
        "tasks": settings.all_tasks(session),
        "waiting": leases.count_open(session, task_id),
        "last": decisions.next_to_undo(session, current_user().id),
    }


def _undone_note(session: Session, item: Item) -> str:
    undone = session.get(Decision, key) if (key := int_parameter("undone")) else None
    return (
        undone.note
        if undone and (undone.item_id, undone.user_id) == (item.id, current_user().id)
        else ""
    )
