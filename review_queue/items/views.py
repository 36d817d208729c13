"""The lead's pages about items: the list, one item's history, and adjudication."""

from flask import Blueprint, abort, flash, render_template, request
from flask.typing import ResponseReturnValue

from review_queue import limits
from review_queue.db.models import STATES, Item
from review_queue.errors import Busy, QueueError
from review_queue.items import browsing
from review_queue.pages.context import current_user, database, get_or_404, int_parameter, see_other
from review_queue.pages.roles import allow
from review_queue.review import adjudication, decisions, tickets
from review_queue.tasks import settings

pages = Blueprint("items", __name__)


@pages.get("/items")
@allow("lead")
def index() -> ResponseReturnValue:
    words = {name: request.args.get(name, "").strip() for name in ("q", "state", "label", "only")}
    if max(map(len, words.values())) > limits.LABEL_CHARACTERS:
        abort(400, "That is too long to search for.")
    wanted = browsing.Filter(
        search=words["q"],
        task_id=int_parameter("task"),
        state=words["state"],
        label=words["label"],
        only=words["only"],
    )
    with database().read() as session:
        return render_template(
            "items.html",
            page=browsing.page(session, wanted, int_parameter("before")),
            query={
                name: value for name, value in (words | {"task": wanted.task_id}).items() if value
            },
            tasks=settings.all_tasks(session),
            states=STATES,
        )


@pages.get("/adjudicate")
@allow("lead")
def adjudicate() -> ResponseReturnValue:
    with database().read() as session:
        item_id = adjudication.next_disputed(session, int_parameter("after") or 0)
    if item_id is None:
        return render_template("settled.html")
    return see_other("items.detail", item_id=item_id, adjudicating=1)


@pages.get("/items/<id:item_id>")
@allow("lead")
def detail(item_id: int, problem: str | None = None) -> ResponseReturnValue:
    with database().write() as session:
        item = get_or_404(session, Item, item_id)
        decisions.mark_guess_seen(session, item.id, current_user().id)
        shown = tickets.show(session, item, with_guess=True)
    with database().read() as session:
        page = render_template(
            "item.html",
            shown=shown,
            history=browsing.history(session, item.id),
            predictions=browsing.predictions(session, item.id),
            adjudicating=int_parameter("adjudicating"),
            problem=problem,
        )
    return page, 400 if problem else 200


@pages.post("/items/rule")
@allow("lead")
def rule() -> ResponseReturnValue:
    return _rule_or_reopen(reopening=False)


@pages.post("/items/reopen")
@allow("lead")
def reopen() -> ResponseReturnValue:
    return _rule_or_reopen(reopening=True)


def _rule_or_reopen(*, reopening: bool) -> ResponseReturnValue:
    with database().read() as session:
        shown = tickets.from_form(session)
    item_id = shown.item.id
    if not shown.prediction:
        abort(409, "This item has been purged.")
    try:
        with database().write() as session:
            if reopening:
                adjudication.reopen(session, shown.ticket, tickets.note())
            else:
                adjudication.rule(session, shown.ticket, shown.chosen_labels(), tickets.note())
    except Busy:
        raise
    except QueueError as error:
        return detail(item_id, error.message)
    flash(f"Item {item_id} is {'open again' if reopening else 'decided'}.")
    if int_parameter("adjudicating"):
        return see_other("items.adjudicate", after=item_id)
    return see_other("items.detail", item_id=item_id)
