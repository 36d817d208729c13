"""An item as one person is shown it, and the signed ticket that comes back in the form."""

import secrets
from dataclasses import astuple, dataclass, fields
from typing import Any

from flask import abort, current_app, request
from itsdangerous import BadData, URLSafeSerializer
from sqlalchemy.orm import Session

from review_queue import limits
from review_queue.db.columns import now
from review_queue.db.models import Guidelines, Item, Task
from review_queue.db.predictions import read_prediction
from review_queue.errors import QueueError
from review_queue.pages.context import current_user
from review_queue.review.decisions import Ticket
from review_queue.tasks import settings


@dataclass(frozen=True)
class ShownItem:
    item: Item
    task: Task
    prediction: dict[str, Any]
    """It is empty if the item has been purged."""
    guidelines: Guidelines | None
    ticket: Ticket

    @property
    def takes_several(self) -> bool:
        setting = self.task.multi_label
        return bool(self.prediction.get("multi_label")) if setting is None else setting

    @property
    def signed(self) -> str:
        return _serializer().dumps(astuple(self.ticket))

    def chosen_labels(self) -> list[str]:
        """The labels that the form names by position, in the prediction that it showed."""
        offered = {str(index): label for index, label in enumerate(self.prediction["labels"])}
        positions = set(request.form.getlist("label"))
        if not positions or not positions <= offered.keys():
            raise QueueError("Choose a label first.")
        if len(positions) > 1 and not self.takes_several:
            raise QueueError("This task takes one label for each text.")
        return [offered[position] for position in positions]


def show(session: Session, item: Item, *, with_guess: bool = False) -> ShownItem:
    task = session.get_one(Task, item.task_id)
    guidelines = settings.guidelines(session, task.id)
    ticket = Ticket(
        item_id=item.id,
        user_id=current_user().id,
        run_id=item.run_id,
        round=item.round,
        guidelines_id=guidelines.id if guidelines else None,
        guess_visible=with_guess or task.show_guess,
        shown_at=now().timestamp(),
        nonce=secrets.token_urlsafe(12),
    )
    return ShownItem(item, task, read_prediction(session, item.id, item.run_id), guidelines, ticket)


def from_form(session: Session) -> ShownItem:
    """What the sender of this form was shown."""
    try:
        values = _serializer().loads(request.form.get("ticket", ""))
    except BadData:
        abort(400, "This form was not made by this queue. Open the item again.")
    ticket = Ticket(**dict(zip((field.name for field in fields(Ticket)), values, strict=True)))
    if ticket.user_id != current_user().id:
        abort(403, "That item was shown to someone else, so only they can decide it.")
    # A restored backup may lack what was shown.
    item = session.get(Item, ticket.item_id) or abort(404)
    return ShownItem(
        item,
        session.get_one(Task, item.task_id),
        read_prediction(session, item.id, ticket.run_id),
        session.get(Guidelines, ticket.guidelines_id) if ticket.guidelines_id else None,
        ticket,
    )


def note() -> str:
    text = request.form.get("note", "").replace("\r\n", "\n").strip()
    if len(text) > limits.NOTE_CHARACTERS:
        raise QueueError(
            f"The note has {len(text):,} characters, and the limit is {limits.NOTE_CHARACTERS:,}."
        )
    return text


def _serializer() -> URLSafeSerializer:
    return URLSafeSerializer(current_app.config["SECRET_KEY"], salt="ticket")
