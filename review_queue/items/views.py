"""The lead's pages about items: the list, one item's history, and adjudication."""

from flask import Blueprint, abort, flash, render_template, request
from flask.typing import ResponseReturnValue

from review_queue import limits
from review_queue.db.models import STATES, Item
from review_queue.errors import Busy, QueueError
from review_queue.items import browsing
from review_queue.pages.context import database, get_or_404, me, number, see_other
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
        task_id=number("task"),
        state=words["state"],
        label=words["label"],
        only=words["only"],
    )
    with database().read() as session:
        return render_template(
            "items.html",
            page=browsing.page(session, wanted, number("before")),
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
        item_id = adjudication.next_disputed(session, number("after") or 0)
    if item_id is None:
        return render_template("settled.html")
    return see_other("items.one", item_id=item_id, adjudicating=1)


@pages.get("/items/<id:item_id>")
@allow("lead")
def one(item_id: int, problem: str | None = None) -> ResponseReturnValue:
    with database().write() as session:
        item = get_or_404(session, Item, item_id)
        decisions.note_sighting(session, item.id, me().id)
        showing = tickets.show(session, item, with_guess=True)
    with database().read() as session:
        page = render_template(
            "item.html",
            showing=showing,
            history=browsing.history(session, item.id),
            predictions=browsing.predictions(session, item.id),
            adjudicating=number("adjudicating"),
            problem=problem,
        )
    return page, 400 if problem else 200


@pages.post("/items/rule")
@allow("lead")
def rule() -> ResponseReturnValue:
    return _act(reopening=False)


@pages.post("/items/reopen")
@allow("lead")
def reopen() -> ResponseReturnValue:
    return _act(reopening=True)


def _act(*, reopening: bool) -> ResponseReturnValue:
    with database().read() as session:
        showing = tickets.returned(session)
    item_id = showing.item.id
    if not showing.prediction:
        abort(409, "This item has been purged.")
    try:
        with database().write() as session:
            if reopening:
                adjudication.reopen(session, showing.ticket, tickets.note())
            else:
                adjudication.rule(session, showing.ticket, showing.chosen(), tickets.note())
    except Busy:
        raise
    except QueueError as error:
        return one(item_id, error.message)
    flash(f"Item {item_id} is {'open again' if reopening else 'decided'}.")
    if number("adjudicating"):
        return see_other("items.adjudicate", after=item_id)
    return see_other("items.one", item_id=item_id)
