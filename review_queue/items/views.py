"""The lead's list of items, and what can be done there to many at once."""

import json
import secrets
from typing import Any

from flask import abort, flash, render_template, request
from flask.typing import ResponseReturnValue
from sqlalchemy.orm import Session

from review_queue import limits
from review_queue.db.models import STATES
from review_queue.db.predictions import read_prediction
from review_queue.errors import Busy, QueueError
from review_queue.items import browsing
from review_queue.items.item_views import pages
from review_queue.pages import forms
from review_queue.pages.context import current_user, database, int_parameter, see_other
from review_queue.pages.roles import allow
from review_queue.review import adjudication, batches, showing, submissions
from review_queue.tasks import authors, settings
from review_queue.wording import counted


@pages.get("/items")
@allow("lead")
def index(problem: str | None = None) -> str:
    query = _query()
    wanted = browsing.Filter(
        search=query.get("q", ""),
        task_id=query.get("task"),
        like=query.get("like"),
        **{name: query.get(name, "") for name in ("state", "label", "only", "author")},
    )
    with database().read() as session:
        page = browsing.page(session, wanted, int_parameter("before"), long="long" in query)
        tasks = settings.all_tasks(session)
        listed = [task for task in tasks if any(row.task is task for row in page.rows)]
        last = adjudication.ruling_to_undo(session, current_user().id)
        about = listed or [task for task in tasks if wanted.task_id in (None, task.id)]
        return render_template(
            "items.html",
            page=page,
            unscored=browsing.unscored(session, wanted),
            query=query,
            tasks=tasks,
            states=STATES,
            only={name: words for name, (words, _) in browsing.ONLY.items()},
            longest_page=batches.MOST_ITEMS,
            mark=batches.mark,
            many=_ruling_form(session, page) if len(listed) == 1 else None,
            last=last if last and (last.others or "ruled" in request.args) else None,
            watched=authors.watched_among(session, [wanted.author] if wanted.author else []),
            authors_tasks=about if wanted.author else [],
            problem=problem,
        )


@pages.post("/items/many")
@allow("lead")
def rule_on_many() -> ResponseReturnValue:
    try:
        selection = batches.read_selection(request.form.getlist("with"))
        labels, note = _chosen_labels(), submissions.checked_note(request.form.get("note", ""))
        if not selection:
            raise QueueError("Select some items first.")
        nonce = f"many-{forms.fingerprint([request.form.get('nonce'), selection, labels])}"
        with database().write() as session:
            ruled = batches.rule_on_many(session, current_user().id, nonce, selection, labels, note)
    except Busy:
        raise
    except QueueError as error:
        return index(error.message), 400
    if ruled is None:
        flash("That ruling had been saved already.")
    else:
        left = (
            f"{ruled.left_out:,} had changed meanwhile or lacked the label, and are as they were."
        )
        flash(f"You ruled on {counted(ruled.count, 'item')}. {left if ruled.left_out else ''}")
    return see_other("items.index", ruled=1 if ruled and ruled.count else None, **_query())


@pages.post("/items/many/undo")
@allow("lead")
def undo_many() -> ResponseReturnValue:
    with database().write() as session:
        decision_id = int_parameter("decision") or 0
        _, others = adjudication.undo_ruling(session, current_user().id, decision_id)
    flash(f"Your ruling on {counted(1 + others, 'item')} is withdrawn.")
    return see_other("items.index", **_query())


@pages.post("/authors/<id:task_id>")
@allow("lead")
def watch(task_id: int) -> ResponseReturnValue:
    author = request.args.get("author", "").strip()
    if not 0 < len(author) <= limits.ID_CHARACTERS:
        abort(400, f"An author's id has 1 to {limits.ID_CHARACTERS} characters.")
    with database().write() as session:
        task = settings.lock_task(session, task_id) or abort(404)
        if request.form.get("action") == "watch":
            authors.watch(session, task.id, author, current_user().id)
            flash(f"From now on, all that {author} writes for “{task.name}” goes to a person.")
        else:
            authors.stop_watching(session, task.id, author)
            flash(f"New texts by {author} for “{task.name}” are routed like any others.")
    return see_other("items.index", **_query())


def _query() -> dict[str, Any]:
    """The filter in this request's address."""
    words = ("q", "state", "label", "only", "author")
    given: dict[str, Any] = {name: request.args.get(name, "").strip() for name in words}
    given |= {name: int_parameter(name) for name in ("task", "like", "long")}
    return {name: value for name, value in given.items() if value}


def _ruling_form(session: Session, page: browsing.Page) -> dict[str, Any] | None:
    """For a page with items of one task. It offers the labels of the newest."""
    row = next((row for row in page.rows if not row.item.purged_at), None)
    if row is None:
        return None
    line = read_prediction(session, row.item.id, row.item.newest_run_id)
    return {
        # A browser may change a label's own characters, so the form names it in JSON.
        "labels": {json.dumps(label): label for label in line["labels"]},
        "several": showing.takes_several(row.task, line),
        "nonce": secrets.token_urlsafe(12),
    }


def _chosen_labels() -> list[str]:
    try:
        labels = [json.loads(each) for each in request.form.getlist("verdict")]
    except (ValueError, RecursionError):
        labels = []
    if not labels or not all(isinstance(label, str) for label in labels):
        raise QueueError("Choose a label first.")
    return labels
