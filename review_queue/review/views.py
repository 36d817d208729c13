"""The moderator's pages."""

from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import lru_cache
from typing import Any, cast, get_args

from flask import Blueprint, abort, flash, g, render_template, request, url_for
from flask import session as cookie
from flask.typing import ResponseReturnValue
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Session

from review_queue.db.columns import now
from review_queue.db.models import Action, Item
from review_queue.errors import QueueError
from review_queue.pages import forms, unsent
from review_queue.pages.context import (
    current_user,
    database,
    get_or_404,
    int_parameter,
    lease,
    see_other,
)
from review_queue.pages.roles import allow, guarded_write
from review_queue.review import (
    adjudication,
    batches,
    decision_log,
    decisions,
    drafts,
    leases,
    reasons,
    showing,
    submissions,
    tickets,
)
from review_queue.review.decisions import Outcome, Saved
from review_queue.review.submissions import Submission
from review_queue.tasks import settings

pages = Blueprint("review", __name__)

_NOTICES = {
    Outcome.TOO_LATE: "Item {} was settled, reopened or edited while you read it. "
    "Your decision is in its history, and does not count.",
    Outcome.UNDONE: "That decision on item {} was saved earlier and then withdrawn, "
    "so it does not count.",
    Outcome.PURGED: "Item {} was purged meanwhile, so it needs no decision.",
}


@pages.get("/")
@allow("moderator")
def home() -> ResponseReturnValue:
    return see_other("review.next_item")


@pages.get("/review")
@allow("moderator")
def next_item() -> ResponseReturnValue:
    user_id, task_id = current_user().id, int_parameter("task")
    if "task" in request.args and cookie.get("task") != task_id:
        cookie["task"] = task_id  # for the menu's way back from other pages
    with database().write(durable=False) as session:  # a lost lease only frees its item
        if "switch" in request.args:
            leases.release(session, user_id)
            return see_other("review.next_item", task=task_id)
        page = _desk(session, leases.claim_id(session, user_id, task_id, lease()))
    return _render(page)


@pages.post("/review")
@allow("moderator", in_its_transaction=True)
def decide() -> ResponseReturnValue:
    """A form gets a redirect. The page's script prefers the next page, in the same transaction."""
    with guarded_write() as session:
        action = request.form.get("action", "label")
        if action not in get_args(Action):
            abort(400, "The action must be label, skip or escalate.")
        task_id, page = int_parameter("task"), None
        members = batches.read_selection(request.form.getlist("with"))
        decision_log.lock_items(session, members)
        sent = submissions.receive(session)
        try:
            outcome, saved = _record(session, sent, cast(Action, action))
        except QueueError as error:
            sent.keep_as_draft(session)
            return _render(_desk(session, sent.item.id), problem=error.message), 400
        if outcome is Outcome.ALREADY_DECIDED and saved:
            raise _second_thoughts(saved)
        if members and saved and outcome is Outcome.COUNTED and action == "label":
            saved = batches.decide_group(session, sent.ticket, saved, members)
        elif members and outcome is Outcome.REPEATED:
            saved = None  # to be read again, with the number of its parts
        if request.headers.get("Prefer") == "return=representation":
            user_id = current_user().id
            item_id = leases.claim_id(session, user_id, task_id, lease(), holding_locks=True)
            # The script keeps the page's head and menu, unless a lead's count in it may be new.
            page = _desk(session, item_id, last=saved) | {"bare": current_user().role != "lead"}
            if sent.item.needs_ruling and current_user().role == "lead":
                g.disputed = adjudication.count_disputed(session)
    if outcome in _NOTICES:
        flash(_NOTICES[outcome].format(sent.item.key))
    if page is None:
        return see_other("review.next_item", task=task_id)
    return _render(page), {"Content-Location": url_for("review.next_item", task=task_id)}


def _record(session: Session, sent: Submission, action: Action) -> tuple[Outcome, Saved | None]:
    if sent.item.purged_at:
        return Outcome.PURGED, None
    ticked = sent.chosen_labels() if action == "label" else sent.ticked
    replaces = int_parameter("confirmed")
    return decisions.decide(
        session,
        sent.item,
        sent.ticket,
        action,
        ticked,
        sent.note(),
        replaces=replaces,
        untouched=sent.untouched,
        sent_at=submissions.moment("sent"),
    )


def _second_thoughts(saved: Saved) -> forms.Question:
    first = ", ".join(f"“{label}”" for label in saved.labels or ()) or "to escalate it"
    return forms.Question(
        about=str(saved.id),
        title="You have already decided this item",
        consequences=[
            f"Your first decision, {first}, was saved and stands. This one is not saved."
        ],
        yes="Replace it with this one",
        no="Keep the first",
        back=url_for("review.next_item", task=int_parameter("task")),
    )


@pages.post("/review/draft")
@allow("moderator")
def keep_draft() -> ResponseReturnValue:
    """The script sends a draft with its time. Without it, a draft comes on the way elsewhere."""
    with database().write(durable=False) as session:
        sent = submissions.receive(session)
        edited_at = submissions.moment("edited") or now()
        drafts.keep_if_newest(session, sent.item, sent.ticket, sent.ticked, sent.typed, edited_at)
    if item_id := int_parameter("why"):
        return see_other("review.why", item_id=item_id, task=int_parameter("task"))
    return "", 204


@pages.post("/review/undo")
@allow("moderator")
def undo() -> ResponseReturnValue:
    user_id, decision_id = current_user().id, int_parameter("decision") or 0
    submissions.keep_open_draft(database())
    with database().write() as session:
        try:
            item = decisions.undo(session, user_id, decision_id, lease())
        except QueueError as error:
            notice = error.message
        else:
            notice = _withdrawn(item)
    if notice:
        flash(notice)
    # Whatever came of it, the next Undo goes further back.
    return see_other("review.next_item", task=int_parameter("task"), before=decision_id)


def _withdrawn(item: Item) -> str:
    if item.held_by == current_user().id:
        return ""
    outlook = "Someone else has it now" if item.waits else "It needs no other from you"
    return f"Your decision on item {item.key} is withdrawn. {outlook}."


@pages.post("/review/skipped")
@allow("moderator")
def show_skipped() -> ResponseReturnValue:
    with database().write() as session:
        leases.forget_skips(session, current_user().id)
    return see_other("review.next_item", task=int_parameter("task"))


@pages.get("/review/<id:item_id>/why")
@allow("moderator")
def why(item_id: int) -> ResponseReturnValue:
    user = current_user()
    with database().write() as session:
        item = decision_log.lock_item(session, get_or_404(session, Item, item_id).id)
        if user.role != "lead" and not decisions.has_decided(session, item.id, user.id):
            abort(403, "The model's guess stays hidden until you have decided the item.")
        decision_log.mark_guess_seen(session, item.id, user.id)
        shown = showing.show(session, item.id, user.id)
    reason = reasons.in_words(item, appealed=shown.appeal is not None)
    return render_template("why.html", shown=shown, reason=reason, task_id=int_parameter("task"))


@pages.app_template_global()
def submission_in(form: unsent.Form) -> Submission | None:
    """What a form that is not saved yet is about, if the database can say and this user may see."""
    if g.get("user") and (ticket := tickets.own(form.get("ticket"), current_user().id)):
        with suppress(SQLAlchemyError), database().read() as session:
            return submissions.read(session, ticket, form.getlist("label"))
    return None


@pages.app_template_global()
def is_someone_elses(form: unsent.Form) -> bool:
    """Whether another person, who has used this browser before, filled the form in."""
    ticket = tickets.read(form.get("ticket"))
    return bool(ticket and g.get("user") and ticket.user_id != current_user().id)


@pages.app_template_global()
@lru_cache(maxsize=32)
def remembered(macro: Callable[..., str], *arguments: Hashable) -> str:
    """For a part of the page that depends only on its arguments, and that most items share."""
    return macro(*arguments)


def _desk(session: Session, item_id: int | None, *, last: Saved | None = None) -> dict[str, Any]:
    """All that the review page shows, for an item that is locked."""
    user_id, task_id = current_user().id, int_parameter("task")
    shown = showing.show(session, item_id, user_id, to_decide=True) if item_id else None
    if shown and shown.ticket.guess_visible:
        decision_log.mark_guess_seen(session, shown.item.id, user_id)
    tasks, waiting = leases.tasks_and_open(session, task_id)
    if task_id is not None and all(task.id != task_id for task in tasks):
        cookie.pop("task", None)
        abort(404)
    last = last or decisions.next_to_undo(session, user_id, before=int_parameter("before"))
    return {"shown": shown, "task_id": task_id, "tasks": tasks, "waiting": waiting, "last": last}


def _render(page: dict[str, Any], problem: str | None = None) -> str:
    if page["shown"]:
        return render_template("review.html", problem=problem, **page)
    with database().read() as session:
        backlog = leases.backlog(session, current_user().id, page["task_id"])
        stuck = backlog.for_others and current_user().role == "lead"
        warnings = settings.shortages(session) if stuck else []
    return render_template("empty.html", backlog=backlog, warnings=warnings, **page)
