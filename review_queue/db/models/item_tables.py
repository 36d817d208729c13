"""The tables of items, their texts and predictions, and the runs that brought them."""

from datetime import datetime
from typing import Any

from sqlalchemy import (
    CheckConstraint,
    ForeignKey,
    Index,
    UniqueConstraint,
    false,
    literal_column,
    text,
    true,
)
from sqlalchemy.orm import Mapped, mapped_column

from review_queue.contract.routes import answered_labels
from review_queue.contract.states import Pending, State
from review_queue.db.columns import AnyRow, Json, now
from review_queue.db.models.base import Base, one_of, partial_index

STATES = tuple(state.value for state in State)
DECIDED_BY = {"accepted": "model", "decided": "person"}
UNCOUNTED = "verdict IS NOT NULL AND (counted IS NULL OR counted <> verdict)"
"""The verdicts that `learn` has yet to read."""
_SERVING_ORDER = ("urgency", "lane", "priority", "id")
_WAITS = "(state = 'open' OR pending = 'decision' OR pending = 'opinion')"
_NEEDS_RULING = "(state = 'disputed' OR pending = 'ruling')"
_JUDGED = "verdict_origin IS NULL AND (state = 'decided' OR round > first_round)"


class Run(Base):
    """The totals of one enqueue, for one task and model."""

    __tablename__ = "runs"

    id: Mapped[int] = mapped_column(primary_key=True)
    task_id: Mapped[int] = mapped_column(ForeignKey("tasks.id"), index=True)
    model: Mapped[str | None]
    total: Mapped[int]
    accepted: Mapped[int]
    audited: Mapped[int]
    live: Mapped[bool] = mapped_column(server_default=false())
    """Whether it gathers the small batches of texts that were scored as they arrived."""
    created_at: Mapped[datetime] = mapped_column(default=now)


class Item(Base):
    """One text of one task. The rows are kept small, as counting and claiming read only them.

    The fields from `run_id` to `review_probability` follow the newest routing until a person acts
    on the item. Then they stay, as the record of why it was chosen and what was overruled; only
    `audit` and `review_probability` may still rise. The fields from `newest_run_id` to `asked`
    go on following the newest routing, unless that may have been fitted to the item's verdict and
    does not say so. Every label here has today's name.
    """

    __tablename__ = "items"
    __table_args__ = (
        UniqueConstraint("key", "task_id"),
        one_of("state", *STATES),
        CheckConstraint("(state = 'decided') = (verdict IS NOT NULL)", name="verdict"),
        partial_index("items_next_ix", *_SERVING_ORDER, where=_WAITS),
        partial_index("items_next_in_task_ix", "task_id", *_SERVING_ORDER, where=_WAITS),
        partial_index("items_held_ix", "held_by", where="held_by IS NOT NULL"),
        partial_index("items_ballots_ix", "task_id", "changed_at", where="ballots IS NOT NULL"),
        partial_index("items_uncounted_ix", "task_id", "id", where=UNCOUNTED),
        partial_index("items_disputed_ix", "id", where=_NEEDS_RULING),
        partial_index("items_author_ix", "author", "id", where="author IS NOT NULL"),
        partial_index("items_copies_ix", "copy_digest", where="copy_digest IS NOT NULL"),
        partial_index("items_judged_ix", "copy_digest", "task_id", "changed_at", where=_JUDGED),
        partial_index("items_sample_ix", "task_id", "changed_at", where="audit"),
        partial_index("items_age_ix", "task_id", "purged_at", "created_at", where="NOT retired"),
        Index(
            "items_figures_ix",
            *("task_id", "state", "spot_check", "needs_person", "overruled", "changed_at"),
        ),
        Index(
            "items_routing_ix", "task_id", "calibrator", "would_accept", "promised", "routed_label"
        ),
    )

    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    task_id: Mapped[int] = mapped_column(ForeignKey("tasks.id"))
    key: Mapped[str]
    """The `id` of the predictions file."""
    text_digest: Mapped[bytes | None]
    line_digest: Mapped[bytes | None]
    """The digest of the newest prediction, which shows whether a line brings anything new."""
    copy_digest: Mapped[bytes | None]
    """The digest of the text and the fields that moderators see, which its exact copies share."""
    author: Mapped[str | None]
    version: Mapped[int | None]
    """The platform's own number for today's text."""

    run_id: Mapped[int] = mapped_column(ForeignKey("runs.id"))
    label: Mapped[str]
    confidence: Mapped[float]
    scores: Mapped[Any] = mapped_column(Json, nullable=True)
    """Each label's own probability, where labels do not compete."""
    priority: Mapped[float]
    """Of the items with the same urgency, that with the lowest value is served first."""
    needs_person: Mapped[bool]
    reason: Mapped[str | None]
    """Why it needs a person."""
    audit: Mapped[bool]
    spot_check: Mapped[bool]
    """Whether the item would have been accepted, had the audit sample not drawn it."""
    review_probability: Mapped[float | None]

    newest_run_id: Mapped[int] = mapped_column(server_default="0")
    urgency: Mapped[float] = mapped_column(server_default="0")
    """Minus the line's `priority`, so that one ascending index gives the order of serving."""
    lane: Mapped[int] = mapped_column(server_default="0")
    """Within an urgency, the lowest is served first. Reports and appeals lower it from 0."""
    routed_label: Mapped[str] = mapped_column(server_default="")
    routed_confidence: Mapped[float] = mapped_column(server_default="0")
    method: Mapped[str | None]
    would_accept: Mapped[bool] = mapped_column(server_default=false())
    """Whether routing alone accepts it, before any sampling."""
    promised: Mapped[bool] = mapped_column(server_default=false())
    """Whether it was routed under a guarantee."""
    calibrator: Mapped[str | None]
    """The digest of the calibrator that routed it."""
    held_out: Mapped[bool] = mapped_column(server_default=true())
    """Whether its verdict could not have taught that calibrator."""
    sample_rate: Mapped[float | None]
    """Its probability, over all rounds, of being in the audit sample."""
    sampled_late: Mapped[bool] = mapped_column(server_default=false())
    """Whether it had its verdict already when the audit sample drew it."""
    rerouted: Mapped[bool] = mapped_column(server_default=false())
    """Whether the routing is newer than the newest line, because `learn` has replaced it."""
    asked: Mapped[bool] = mapped_column(server_default=false())
    """Whether `learn` wants its verdict."""
    proposal: Mapped[int | None]
    """The number under which today's text was proposed for acceptance."""
    counted: Mapped[list[str] | None]
    """The verdict on today's text, as `learn` last read it."""
    chances: Mapped[Any] = mapped_column(Json, nullable=True)
    """By label, the probabilities that `learn` plans by. It is None until `learn` has scored it."""

    revision: Mapped[int] = mapped_column(server_default="0")
    """How often its text has been replaced."""
    first_round: Mapped[int] = mapped_column(server_default="0")
    """The round in which today's text arrived."""
    state: Mapped[str]
    round: Mapped[int] = mapped_column(server_default="0")
    """How often it has been reopened, or its text replaced."""
    votes: Mapped[int] = mapped_column(server_default="0")
    """How many of the current decisions name labels."""
    ballots: Mapped[Any] = mapped_column(Json, nullable=True)
    """The labels of those decisions, once there are two to compare."""
    verdict: Mapped[list[str] | None]
    verdict_origin: Mapped[str | None]
    """Where an imported verdict came from. It is None for the moderators' own."""
    copy_of: Mapped[int | None]
    """The item that a person read, where this one took its verdict without being read."""
    follows: Mapped[int | None]
    """The exact copy whose verdict it has or waits for, while it has no decision of its own."""
    pending: Mapped[str | None]
    """One of `Pending`."""
    reports: Mapped[int] = mapped_column(server_default="0")
    second_opinion: Mapped[bool] = mapped_column(server_default=false())
    """Whether this round was drawn for one more decision, which does not change the verdict."""
    overruled: Mapped[bool | None]
    """Whether the verdict lacks the model's label. It is None if either is missing."""
    held_by: Mapped[int | None] = mapped_column(ForeignKey("users.id"))
    held_until: Mapped[datetime | None]
    created_at: Mapped[datetime]
    changed_at: Mapped[datetime]
    """When the state or the final labels last changed."""
    purged_at: Mapped[datetime | None]
    retired: Mapped[bool] = mapped_column(server_default=false())
    """Whether retention has taken its text and its id, and keeps the row only for the figures."""

    @property
    def final(self) -> list[str] | None:
        """The labels to act on, if there are any yet."""
        return final_labels(self)

    @property
    def decided_by(self) -> str | None:
        return DECIDED_BY.get(self.state)

    @property
    def reopened(self) -> bool:
        """Whether a lead or an appeal has reopened today's text."""
        return self.round > self.first_round

    @property
    def waits(self) -> bool:
        """Whether moderators are to be given it."""
        return self.state == "open" or self.pending in (Pending.DECISION, Pending.OPINION)

    @property
    def needs_ruling(self) -> bool:
        return self.state == "disputed" or self.pending == Pending.RULING


def final_labels(item: AnyRow) -> list[str] | None:
    """The labels to act on, from an item's `state`, `label`, `scores` and `verdict`."""
    return answered_labels(item.label, item.scores) if item.state == "accepted" else item.verdict


# The states are written into the SQL, since a planner cannot match a bound parameter
# to a partial index.
IS_OPEN = Item.state == literal_column("'open'")
IS_DISPUTED = Item.state == literal_column("'disputed'")
IS_WAITING, NEEDS_RULING, IS_JUDGED = text(_WAITS), text(_NEEDS_RULING), text(_JUDGED)


class ItemText(Base):
    """The text and the other columns of its document, for lists, search and groups."""

    __tablename__ = "texts"

    item_id: Mapped[int] = mapped_column(
        ForeignKey("items.id"), primary_key=True, autoincrement=False
    )
    text: Mapped[str]
    fields: Mapped[dict[str, Any] | None]


class Prediction(Base):
    """A line as it arrived, but for its evidence."""

    __tablename__ = "predictions"

    item_id: Mapped[int] = mapped_column(ForeignKey("items.id"), primary_key=True)
    run_id: Mapped[int] = mapped_column(ForeignKey("runs.id"), primary_key=True)
    line: Mapped[bytes]
    evidence_digest: Mapped[bytes | None]


class Evidence(Base):
    """What a model did on a text, as JSON. All predictions that were made from it share it."""

    __tablename__ = "evidence"

    item_id: Mapped[int] = mapped_column(ForeignKey("items.id"), primary_key=True)
    digest: Mapped[bytes] = mapped_column(primary_key=True)
    data: Mapped[bytes]


class Revision(Base):
    """A text that an edit has replaced, and how its item stood at that moment."""

    __tablename__ = "revisions"

    item_id: Mapped[int] = mapped_column(ForeignKey("items.id"), primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    text: Mapped[str]
    text_digest: Mapped[bytes]
    fields: Mapped[dict[str, Any] | None]
    first_round: Mapped[int]
    last_round: Mapped[int]
    """The decisions of the rounds from the first to the last are about this text."""
    state: Mapped[str]
    label: Mapped[str]
    verdict: Mapped[list[str] | None]
    verdict_origin: Mapped[str | None]
    copy_digest: Mapped[bytes | None]
    follows: Mapped[int | None]
    replaced_at: Mapped[datetime]


class RetiredCount(Base):
    """How many items retention has deleted, by the state in which they ended."""

    __tablename__ = "retired_counts"

    task_id: Mapped[int] = mapped_column(ForeignKey("tasks.id"), primary_key=True)
    state: Mapped[str] = mapped_column(primary_key=True)
    items: Mapped[int]


class OpenCount(Base):
    """The sum of `change` is the number of open items. Triggers on the items keep it so."""

    __tablename__ = "open_counts"

    id: Mapped[int] = mapped_column(primary_key=True)
    change: Mapped[int]
