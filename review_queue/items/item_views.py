"""The lead's pages about one item: its history, and adjudication."""

from flask import Blueprint, flash, render_template, url_for
from flask.typing import ResponseReturnValue
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from review_queue.db.models import Arrival, Item
from review_queue.errors import QueueError
from review_queue.items import browsing, timeline
from review_queue.pages import forms
from review_queue.pages.context import current_user, database, get_or_404, int_parameter, see_other
from review_queue.pages.roles import allow
from review_queue.review import adjudication, decision_log, reasons, showing, submissions
from review_queue.review.submissions import Submission
from review_queue.wording import counted

pages = Blueprint("items", __name__)


@pages.get("/adjudicate")
@allow("lead")
def adjudicate() -> ResponseReturnValue:
    before = int_parameter("before")
    with database().read() as session:
        item_id = adjudication.next_disputed(session, int_parameter("after") or 0)
        if item_id is None:
            last = adjudication.ruling_to_undo(session, current_user().id, before=before)
            return render_template("settled.html", last=last)
    return see_other("items.detail", item_id=item_id, adjudicating=1, before=before)


@pages.get("/items/<id:item_id>")
@allow("lead")
def detail(item_id: int, problem: str | None = None) -> str:
    user_id, adjudicating = current_user().id, int_parameter("adjudicating")
    with database().write() as session:
        item = decision_log.lock_item(session, get_or_404(session, Item, item_id).id)
        decision_log.mark_guess_seen(session, item.id, user_id)
        shown = showing.show(session, item.id, user_id, to_lead=True)
    with database().read() as session:
        last = adjudication.ruling_to_undo(session, user_id, before=int_parameter("before"))
        return render_template(
            "item.html",
            item=item,
            shown=shown,
            reason=reasons.in_words(item, appealed=shown.appeal is not None),
            timeline=timeline.of(session, item),
            predictions=timeline.predictions(session, item.id),
            edit=session.scalar(select(Arrival).filter_by(task_id=item.task_id, key=item.key)),
            similar=session.scalar(select(func.count()).where(browsing.similar_to(item))),
            doubted=int_parameter("doubted"),
            last=last if last and (adjudicating or last.item_id == item.id) else None,
            adjudicating=adjudicating,
            problem=problem,
        )


@pages.post("/items/rule")
@allow("lead")
def rule() -> ResponseReturnValue:
    return _rule_or_reopen(reopening=False)


@pages.post("/items/reopen")
@allow("lead")
def reopen() -> ResponseReturnValue:
    return _rule_or_reopen(reopening=True)


@pages.post("/items/undo")
@allow("lead")
def undo() -> ResponseReturnValue:
    decision_id, adjudicating = int_parameter("decision") or 0, int_parameter("adjudicating")
    submissions.keep_open_draft(database())
    with database().write() as session:
        try:
            item, others = adjudication.undo_ruling(session, current_user().id, decision_id)
        except QueueError as error:
            flash(error.message)
            return see_other("items.adjudicate", before=decision_id)
    also = f", also on {counted(others, 'other item')}" if others else ""
    flash(f"Your ruling is withdrawn{also}. {adjudication.standing(item)}")
    return see_other("items.detail", item_id=item.id, adjudicating=adjudicating, before=decision_id)


def _rule_or_reopen(*, reopening: bool) -> ResponseReturnValue:
    refusal: QueueError | forms.Question | None = None
    with database().write() as session:
        sent = submissions.receive(session)
        try:
            # Each refuses before it changes anything, so that the draft alone is committed.
            if reopening:
                _reopen(session, sent)
            else:
                labels = [] if sent.item.purged_at else sent.chosen_labels()
                sent_at = submissions.moment("sent")
                adjudication.rule(
                    session, sent.item, sent.ticket, labels, sent.note(), sent_at=sent_at
                )
        except (QueueError, forms.Question) as error:
            sent.keep_as_draft(session)
            refusal = error
    if isinstance(refusal, forms.Question):
        raise refusal
    if refusal:
        status = 409 if isinstance(refusal, adjudication.Stale) else 400
        return detail(sent.item.id, refusal.message), status
    flash(adjudication.standing(sent.item))  # a repeated form may find it changed again
    if int_parameter("adjudicating"):
        return see_other("items.adjudicate", after=sent.item.id)
    if int_parameter("doubted"):
        return see_other("quality.index", task=sent.item.task_id)
    return see_other("items.detail", item_id=sent.item.id)


def _reopen(session: Session, sent: Submission) -> None:
    item = sent.item

    def ask(consequences: list[str]) -> None:
        forms.Question(
            about="reopen",
            title=f"Reopen item {item.key}?",
            consequences=consequences,
            yes="Reopen it",
            back=url_for(".detail", item_id=item.id, adjudicating=int_parameter("adjudicating")),
        ).ask()

    adjudication.reopen(session, item, sent.ticket, sent.note(), warn=ask)
