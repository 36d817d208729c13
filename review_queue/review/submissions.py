"""What a person has sent from a page on which they decide, read against what it showed them."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from flask import abort, request
from sqlalchemy import bindparam, exists, select
from sqlalchemy.orm import Session

from review_queue import limits
from review_queue.db.columns import Id, now
from review_queue.db.engine import Database
from review_queue.db.models import Decision, Draft, Item, Prediction, Task
from review_queue.db.predictions import decode_line
from review_queue.errors import QueueError
from review_queue.pages.context import current_user, int_parameter
from review_queue.pages.forms import fingerprint
from review_queue.review import decision_log, drafts, showing, tickets
from review_queue.review.tickets import Ticket
from review_queue.verdicts.copies import HAS_COPIES

_ITEM = bindparam("item", type_=Id)
_LINE = select(Prediction.line).where(
    Prediction.item_id == _ITEM, Prediction.run_id == bindparam("run")
)
_TOUCHED = (
    exists().where(Decision.item_id == _ITEM) | exists().where(Draft.item_id == _ITEM) | HAS_COPIES
)
_PARTS = select(Item, Task, _LINE.scalar_subquery(), _TOUCHED).join(Task).where(Item.id == _ITEM)


@dataclass(frozen=True)
class Submission:
    item: Item
    task: Task
    ticket: Ticket
    prediction: dict[str, Any]
    positions: list[str]
    """The form names labels by their places in the list that it showed."""
    typed: str
    untouched: bool
    """Whether the item has no decision, no draft and no exact copy, as is usual."""

    @property
    def _offered(self) -> dict[str, str]:
        """It is empty if the places have changed their meaning, as they do when labels merge."""
        labels = self.prediction.get("labels", [])
        if fingerprint(labels) != self.ticket.labels:
            return {}
        return {str(place): label for place, label in enumerate(labels)}

    @property
    def ticked(self) -> list[str]:
        return [label for place, label in self._offered.items() if place in self.positions]

    def chosen_labels(self) -> list[str]:
        """The ticked labels, if they make a decision."""
        if not self._offered:
            raise QueueError("The labels changed while you read it. Choose again.")
        ticked = self.ticked
        if not ticked or len(ticked) < len(set(self.positions)):
            raise QueueError("Choose a label first.")
        if len(ticked) > 1 and not showing.takes_several(self.task, self.prediction):
            raise QueueError("This task takes one label for each text.")
        return ticked

    def note(self) -> str:
        return checked_note(self.typed)

    @property
    def was_edited(self) -> bool:
        """Whether the item has another text than the form showed."""
        return self.ticket.round < self.item.first_round

    def keep_as_draft(self, session: Session) -> None:
        """A note about an earlier text must not attach to the new one, so it is given back."""
        if self.was_edited:
            abort(409, f"Item {self.item.key} was edited while you read it, so this is not saved.")
        drafts.keep(session, self.item, self.ticket.user_id, self.ticked, self.typed)


def checked_note(typed: str) -> str:
    text = typed.replace("\r\n", "\n").strip()
    if len(text) > limits.NOTE_CHARACTERS:
        raise QueueError(
            f"The note has {len(text):,} characters, and the limit is {limits.NOTE_CHARACTERS:,}."
        )
    return text


def receive(session: Session) -> Submission:
    """Read this request's form, and lock its item."""
    ticket = tickets.read(request.form.get("ticket", ""))
    if ticket is None:
        abort(400, "This form was not made by this queue. Open the item again.")
    if ticket.user_id != current_user().id:
        abort(403, "That item was shown to someone else, so only they can decide it.")
    decision_log.lock_row(session, ticket.item_id)
    sent = read(session, ticket, request.form.getlist("label"), request.form.get("note", ""))
    return sent or abort(404, "That item is not in this queue. Has a backup been restored?")


def read(
    session: Session, ticket: Ticket, positions: list[str], note: str = ""
) -> Submission | None:
    found = session.execute(_PARTS, {"item": ticket.item_id, "run": ticket.run_id}).first()
    if found is None:
        return None
    item, task, line, touched = found
    prediction = decode_line(line, task) if line else {}
    typed = note.replace("\r\n", "\n")
    return Submission(item, task, ticket, prediction, positions, typed, untouched=not touched)


def moment(name: str) -> datetime | None:
    """A time in milliseconds from the page's script, which follows the server's clock."""
    if not (milliseconds := int_parameter(name)):
        return None
    return datetime.fromtimestamp(min(milliseconds / 1000, now().timestamp()), UTC)


def keep_open_draft(database: Database) -> None:
    """Undo sends the form of the item on the screen along, so that its ticks and note stay."""
    if request.form.get("note") or "label" in request.form:
        with database.write(durable=False) as session:
            if not (sent := receive(session)).was_edited:
                sent.keep_as_draft(session)
