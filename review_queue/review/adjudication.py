"""A lead's work: rule on an item, take a ruling back, or reopen the item."""

from collections.abc import Callable

from sqlalchemy import exists, func, select
from sqlalchemy.orm import Session, aliased

from review_queue.db.models import (
    NEEDS_RULING,
    Appeal,
    Decision,
    ImportedLabel,
    Item,
    Task,
)
from review_queue.db.predictions import read_prediction
from review_queue.errors import QueueError
from review_queue.review import decisions, drafts, leases, tickets
from review_queue.review.decision_log import Answer, History, vote_of
from review_queue.review.tickets import Ticket
from review_queue.verdicts import settling
from review_queue.verdicts.settling import Vote
from review_queue.wording import counted

# It is ordered even for counting, or SQLite would walk a wider index that holds every item.
_DISPUTED = select(Item.id).where(NEEDS_RULING).order_by(Item.id)
_COUNT_DISPUTED = select(func.count()).select_from(_DISPUTED.limit(leases.COUNT_UP_TO).subquery())
_UNDO = aliased(Decision)
_LATEST_RULING = (
    select(Decision)
    .join(Item, (Item.id == Decision.item_id) & (Item.round == Decision.round))
    .where(Decision.id.in_(decisions.RECENT), Decision.kind + "" == "ruling")  # not by that index
    .where(~exists().where(_UNDO.item_id == Decision.item_id, _UNDO.undoes == Decision.id))
    .order_by(Decision.id.desc())
    .limit(1)
)


class Stale(QueueError):
    """The item is no longer as the lead's page showed it."""


def next_disputed(session: Session, after: int = 0) -> int | None:
    """The id of the next item that needs a ruling, going round to the first at the end."""
    disputed = _DISPUTED.limit(1)
    return session.scalar(disputed.where(Item.id > after)) or session.scalar(disputed)


def count_disputed(session: Session) -> int:
    """Count the items that need a ruling, stopping at `leases.COUNT_UP_TO`."""
    return session.connection().scalar(_COUNT_DISPUTED) or 0


def rule(session: Session, item: Item, ticket: Ticket, labels: list[str], note: str = "") -> None:
    """Give a locked item its verdict, in whatever state it is."""
    answer, history = Answer("ruling", sorted(set(labels)), note), History.of(session, item)
    if _is_new(history, ticket, answer):
        _append(history, ticket, answer)
        needed = decisions.decisions_needed(session, item)
        ruling = Vote("ruling", answer.labels)
        settling.settle(session, item, needed, ruling=ruling, votes=history.votes())


def reopen(
    session: Session,
    item: Item,
    ticket: Ticket,
    note: str = "",
    *,
    warn: Callable[[list[str]], None] | None = None,
) -> None:
    """Start a new round on a locked item. `warn` first hears what that voids, and may raise."""
    answer, history = Answer("reopen", None, note), History.of(session, item)
    if _is_new(history, ticket, answer):
        if warn and (voided := _voided_by_reopening(history)):
            warn(voided)
        _append(history, ticket, answer)
        _adopt_new_labels(session, item)
        settling.start_round(session, item)


def _voided_by_reopening(history: History) -> list[str]:
    item, voided = history.item, []
    if item.final:
        what = "The model's label" if item.state == "accepted" else "The verdict"
        voided.append(f"{what}, {_listed(item.final)}, is withdrawn, and the platform is told so.")
    if votes := sum(vote.kind != "skip" for vote in history.votes()):
        voided.append(
            f"The {counted(votes, 'decision')} given so far will no longer count. "
            "Moderators start afresh, and the history keeps everything."
        )
    if history.bars():
        voided.append("The people who decided it before its appeal may be given it again.")
    return voided


def undo_ruling(session: Session, user_id: int, decision_id: int) -> Item:
    """Withdraw one's own ruling, which becomes a draft. The item is again as it was before."""
    history, entry = decisions.own_decision(session, user_id, decision_id)
    item, rulings = history.item, history.rulings
    if any(each.undoes == decision_id for each in history.entries):
        return item  # the form was sent twice
    if item.purged_at or item.verdict_origin or not rulings or rulings[-1].id != decision_id:
        raise QueueError(f"That ruling cannot be undone, as its item has changed. {standing(item)}")
    history.append_undo(entry)
    decisions.restore_draft(session, item, entry)
    history, task = History.of(session, item), session.get_one(Task, item.task_id)
    if imported := _import_in_force(history):
        labels = task.current_labels(imported.labels)
        settling.restore_import(session, item, labels, imported.origin)
    else:
        earlier = vote_of(history.rulings[-1]) if history.rulings else None
        settling.settle(session, item, task.decisions_needed, ruling=earlier, votes=history.votes())
    return item


def ruling_to_undo(session: Session, user_id: int, *, before: int | None = None) -> Decision | None:
    """This lead's latest ruling, or the latest with an id below `before`."""
    latest = _LATEST_RULING if before is None else _LATEST_RULING.where(Decision.id < before)
    return session.scalar(latest, {"user": user_id})


def standing(item: Item) -> str:
    """One sentence on how the item stands."""
    states = {
        "decided": f"has the verdict {_listed(item.final or [])}",
        "accepted": f"has the model's label {_listed([item.label])}",
        "open": f"is open, with {counted(item.votes, 'decision')} so far",
        "disputed": "waits for a ruling",
        "dropped": "has been purged",
    }
    return f"Item {item.key} {states[item.state]}."


def _listed(labels: list[str]) -> str:
    return ", ".join(f"“{label}”" for label in labels)


def _is_new(history: History, ticket: Ticket, answer: Answer) -> bool:
    """False for a repeat of what this form has done. An out-of-date form is refused."""
    item, sent = history.item, history.sent_with(ticket)
    if item.purged_at:
        raise Stale("This item has been purged.")
    if repeated := history.absorb(answer, sent):
        if len(answer.note) > len(repeated.note):  # its note has just been completed
            drafts.discard(history.session, item, ticket.user_id)
        return False
    # A second action from one form is never applied, as it may be the earlier one, delayed.
    if sent or tickets.version_of(item) != ticket.version:
        cause = (
            "What you sent from that page earlier was saved."
            if sent
            else "The item has changed since you opened it."
        )
        raise Stale(f"This was not saved. {cause} {standing(item)} Send it again to change that.")
    return True


def _append(history: History, ticket: Ticket, answer: Answer) -> None:
    history.append(ticket, answer)
    drafts.discard(history.session, history.item, ticket.user_id)
    if history.item.state == "accepted":
        # A lead chose it, so it must not be weighted like an item from the audit sample.
        history.item.review_probability = 1.0


def _adopt_new_labels(session: Session, item: Item) -> None:
    """Offer the newest prediction's labels, if the label set has changed since the item's."""
    newest = read_prediction(session, item.id, item.newest_run_id)
    if newest and newest["labels"] != read_prediction(session, item.id, item.run_id)["labels"]:
        item.run_id = item.newest_run_id
        item.label, item.confidence = item.routed_label, item.routed_confidence


def _import_in_force(history: History) -> ImportedLabel | None:
    """The import that gave the item its verdict, unless a ruling or a reopening came later."""
    session, item = history.session, history.item
    imports = select(ImportedLabel).filter_by(item_id=item.id, revision=item.revision)
    latest = session.scalar(imports.order_by(ImportedLabel.id.desc()).limit(1))
    later = [entry.created_at for entry in history.rulings]
    later += [entry.created_at for entry in history.entries if entry.kind == "reopen"]
    later += session.scalars(select(Appeal.created_at).where(Appeal.item_id == item.id))
    return latest if latest and all(moment < latest.created_at for moment in later) else None
