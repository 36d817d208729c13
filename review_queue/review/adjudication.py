"""A lead's work: rule on an item, take a ruling back, or reopen the item."""

from collections.abc import Callable
from datetime import datetime

from sqlalchemy import exists, func, select
from sqlalchemy.orm import Session, aliased

from review_queue.db.columns import AnyRow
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
from review_queue.review.decision_log import Answer, DecisionLog, vote_of
from review_queue.review.decisions import Saved
from review_queue.review.tickets import Ticket
from review_queue.verdicts import settling
from review_queue.verdicts.settling import Vote
from review_queue.wording import counted

# It is ordered even for counting, or SQLite would walk a wider index that holds every item.
_DISPUTED = select(Item.id).where(NEEDS_RULING).order_by(Item.id)
_COUNT_DISPUTED = select(func.count()).select_from(_DISPUTED.limit(leases.COUNT_UP_TO).subquery())
_UNDO = aliased(Decision)
_LATEST_ACTION = (
    select(Decision, Item.key, decisions.OTHERS)
    .join(Item, Item.id == Decision.item_id)
    .where(Decision.id.in_(decisions.RECENT))
    .where(
        (Decision.kind + "" == "reopen")  # not by that index
        | (Decision.kind + "" == "ruling")
        & ((Item.round == Decision.round) | (decisions.OTHERS > 0))
    )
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


def rule(
    session: Session,
    item: Item,
    ticket: Ticket,
    labels: list[str],
    note: str = "",
    *,
    sent_at: datetime | None = None,
) -> None:
    """Give a locked item its verdict, in whatever state it is."""
    answer = Answer("ruling", sorted(set(labels)), note, sent_at)
    if _is_new(log := DecisionLog.of(session, item), ticket, answer):
        apply_ruling(log, ticket, answer)


def apply_ruling(log: DecisionLog, ticket: Ticket, answer: Answer) -> int:
    """Returns the id of the decision."""
    session, item, decision_id = log.session, log.item, _append(log, ticket, answer)
    read = session.get_one(Decision, answer.part_of).item_id if answer.part_of else None
    ruling, needed = Vote("ruling", answer.labels, read), decisions.decisions_needed(session, item)
    settling.settle(session, item, needed, ruling=ruling, votes=log.votes())
    return decision_id


def reopen(
    session: Session,
    item: Item,
    ticket: Ticket,
    note: str = "",
    *,
    warn: Callable[[list[str]], None] | None = None,
) -> None:
    """Start a new round on a locked item. `warn` first hears what that voids, and may raise."""
    answer, log = Answer("reopen", None, note), DecisionLog.of(session, item)
    if _is_new(log, ticket, answer):
        if warn and (voided := _voided_by_reopening(log)):
            warn(voided)
        _append(log, ticket, answer)
        _adopt_new_labels(session, item)
        settling.start_round(session, item)


def _voided_by_reopening(log: DecisionLog) -> list[str]:
    item, voided = log.item, []
    if item.final:
        what = "The model's label" if item.state == "accepted" else "The verdict"
        voided.append(f"{what}, {_listed(item.final)}, is withdrawn, and the platform is told so.")
    if votes := sum(vote.kind != "skip" for vote in log.votes()):
        voided.append(
            f"The {counted(votes, 'decision')} given so far will no longer count. "
            "Moderators start afresh, and the history keeps everything."
        )
    if log.bars():
        voided.append("The people who decided it before its appeal may be given it again.")
    return voided


def undo_ruling(session: Session, user_id: int, decision_id: int) -> tuple[Item, int]:
    """Withdraw one's own ruling, which becomes a draft. Its items are again as they were before.

    Returns the item that was read, and how many others it was given on.
    """
    log, entry = decisions.own_decision(session, user_id, decision_id)
    item, parts = log.item, list(decisions.parts_of(session, decision_id))
    if any(each.undoes == decision_id for each in log.entries):
        return item, len(parts)  # the form was sent twice
    if entry.kind != "ruling" or not (parts or _is_in_force(log, entry)):
        raise QueueError(f"That ruling cannot be undone, as its item has changed. {standing(item)}")
    for each_log, each in (*parts, (log, entry)):
        _withdraw(each_log, each)
    if not parts:
        decisions.restore_draft(session, item, entry)
    return item, len(parts)


def _is_in_force(log: DecisionLog, ruling: AnyRow) -> bool:
    overtaken = log.item.purged_at or log.item.verdict_origin
    return not overtaken and [each.id for each in log.rulings[-1:]] == [ruling.id]


def _withdraw(log: DecisionLog, ruling: AnyRow) -> None:
    """An item that something later has settled keeps that."""
    session, item = log.session, log.item
    log.append_undo(ruling)
    if not _is_in_force(log, ruling):
        return
    log, task = DecisionLog.of(session, item), session.get_one(Task, item.task_id)
    if imported := _import_in_force(log):
        verdict = task.current_labels(imported.labels)
        settling.restore_import(session, item, verdict, imported.origin)
    else:
        earlier = vote_of(log.rulings[-1]) if log.rulings else None
        settling.settle(session, item, task.decisions_needed, ruling=earlier, votes=log.votes())


def ruling_to_undo(session: Session, user_id: int, *, before: int | None = None) -> Saved | None:
    """This lead's latest ruling, or the latest with an id below `before`.

    There is none after a reopening, which cannot be undone: Undo would seem to be about that.
    """
    latest = _LATEST_ACTION if before is None else _LATEST_ACTION.where(Decision.id < before)
    found = session.execute(latest, {"user": user_id}).first()
    return Saved.of(*found) if found and found[0].kind == "ruling" else None


def standing(item: Item) -> str:
    """One sentence on how the item stands."""
    states = {
        "decided": f"has the verdict {_listed(item.final or [])}",
        "accepted": f"has the model's label {_listed(item.final or [])}",
        "open": f"is open, with {counted(item.votes, 'decision')} so far",
        "disputed": "waits for a ruling",
        "dropped": "has been purged",
    }
    return f"Item {item.key} {states[item.state]}."


def _listed(labels: list[str]) -> str:
    return ", ".join(f"“{label}”" for label in labels)


def _is_new(log: DecisionLog, ticket: Ticket, answer: Answer) -> bool:
    """False for a repeat of what this form has done. An out-of-date form is refused."""
    item, sent = log.item, log.sent_with(ticket)
    if item.purged_at:
        raise Stale("This item has been purged.")
    if repeated := log.absorb(answer, sent):
        if answer.rewords(repeated):
            drafts.discard(log.session, item, ticket.user_id)
        return False
    # A second action from one form is never applied, as it may be the earlier one, delayed.
    if sent or tickets.state_of(item) != ticket.item_state:
        cause = (
            "What you sent from that page earlier was saved."
            if sent
            else "The item has changed since you opened it."
        )
        raise Stale(f"This was not saved. {cause} {standing(item)} Send it again to change that.")
    return True


def _append(log: DecisionLog, ticket: Ticket, answer: Answer) -> int:
    drafts.discard(log.session, log.item, ticket.user_id)
    if log.item.state == "accepted":
        # A lead chose it, so it must not be weighted like an item from the audit sample.
        log.item.review_probability = 1.0
    return log.append(ticket, answer)


def _adopt_new_labels(session: Session, item: Item) -> None:
    """Offer the newest prediction's labels, if the label set has changed since the item's."""
    newest = read_prediction(session, item.id, item.newest_run_id)
    if newest and newest["labels"] != read_prediction(session, item.id, item.run_id)["labels"]:
        item.run_id = item.newest_run_id
        item.label, item.confidence = item.routed_label, item.routed_confidence


def _import_in_force(log: DecisionLog) -> ImportedLabel | None:
    """The import that gave the item its verdict, unless a ruling or a reopening came later."""
    session, item = log.session, log.item
    imports = select(ImportedLabel).filter_by(item_id=item.id, revision=item.revision)
    latest = session.scalar(imports.order_by(ImportedLabel.id.desc()).limit(1))
    later = [entry.created_at for entry in log.rulings]
    later += [entry.created_at for entry in log.entries if entry.kind == "reopen"]
    later += session.scalars(select(Appeal.created_at).where(Appeal.item_id == item.id))
    return latest if latest and all(moment < latest.created_at for moment in later) else None
