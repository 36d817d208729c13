"""The moderator's pages."""

from typing import cast, get_args

from flask import Blueprint, abort, flash, render_template, request
from flask.typing import ResponseReturnValue
from sqlalchemy.orm import Session

from review_queue.db.models import Action, Decision, Item, Task
from review_queue.errors import QueueError
from review_queue.pages.context import (
    chosen_task,
    database,
    get_or_404,
    lease,
    me,
    number,
    see_other,
)
from review_queue.pages.roles import allow
from review_queue.review import decisions, leases, tickets
from review_queue.review.decisions import Outcome
from review_queue.tasks import settings

pages = Blueprint("review", __name__)

_NEWS = {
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
            leases.release(session, me().id)
            return see_other("review.next_item", task=number("task"))
        item = leases.claim(session, me().id, number("task"), lease())
        showing = tickets.show(session, item) if item else None
        if showing and showing.ticket.guess_visible:
            decisions.note_sighting(session, showing.item.id, me().id)
    with database().read() as session:
        if showing is None:
            backlog = leases.backlog(session, me().id, number("task"))
            return render_template("empty.html", backlog=backlog, **_around(session, task))
        note = _undone_note(session, showing.item)
        return render_template("review.html", showing=showing, note=note, **_around(session, task))


@pages.post("/review")
@allow("moderator")
def decide() -> ResponseReturnValue:
    action = request.form.get("action", "label")
    if action not in get_args(Action):
        abort(400, "The action must be label, skip or escalate.")
    with database().write() as session:
        showing, task = tickets.returned(session), chosen_task(session)
        try:
            labels = showing.chosen() if action == "label" and showing.prediction else None
            note = tickets.note()
        except QueueError as error:
            if not showing.prediction:
                raise
            context = _around(session, task) | {"showing": showing, "problem": error.message}
            return render_template("review.html", **context), 400
        outcome = decisions.decide(session, showing.ticket, cast(Action, action), labels, note)
    if outcome is Outcome.ALREADY_DECIDED:
        abort(409, "You have already decided that item, and that stands. To change it, undo it.")
    if outcome in _NEWS:
        flash(_NEWS[outcome])
    return see_other("review.next_item", task=number("task"))


@pages.post("/review/undo")
@allow("moderator")
def undo() -> ResponseReturnValue:
    task_id = number("task")
    with database().write() as session:
        try:
            undone = decisions.undo(session, me().id, number("decision") or 0, lease())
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
        leases.forget_skips(session, me().id)
    return see_other("review.next_item", task=number("task"))


@pages.get("/review/<id:item_id>/why")
@allow("moderator")
def why(item_id: int) -> ResponseReturnValue:
    with database().write() as session:
        item = get_or_404(session, Item, item_id)
        if me().role != "lead" and not decisions.has_decided(session, item.id, me().id):
            abort(403, "The model's guess stays hidden until you have decided the item.")
        decisions.note_sighting(session, item.id, me().id)
        showing = tickets.show(session, item)
    return render_template("why.html", showing=showing, task_id=number("task"))


def _around(session: Session, task: Task | None) -> dict[str, object]:
    """What the review page shows around the item."""
    task_id = task.id if task else None
    return {
        "task_id": task_id,
        "tasks": settings.all_tasks(session),
        "waiting": leases.waiting(session, task_id),
        "last": decisions.latest(session, me().id),
    }


def _undone_note(session: Session, item: Item) -> str:
    undone = session.get(Decision, key) if (key := number("undone")) else None
    return undone.note if undone and (undone.item_id, undone.user_id) == (item.id, me().id) else ""
