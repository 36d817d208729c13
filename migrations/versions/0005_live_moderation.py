"""The tables of live moderation: setups, unscored texts, workers, webhooks and appeals."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

WHOLE = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
MOMENT = sa.DateTime(timezone=True)


def upgrade() -> None:
    _add_texts()
    _add_workers()
    _add_webhooks()
    op.create_table(
        "appeals",
        sa.Column("id", WHOLE, primary_key=True),
        sa.Column("item_id", WHOLE, sa.ForeignKey("items.id"), nullable=False),
        sa.Column("round", WHOLE, nullable=False),
        sa.Column("revision", WHOLE, nullable=False),
        sa.Column("labels", sa.Text(), nullable=False),
        sa.Column("decided_by", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("created_at", MOMENT, nullable=False),
        sa.UniqueConstraint("item_id", "round"),
    )


def _add_texts() -> None:
    op.create_table(
        "setups",
        sa.Column(
            "task_id", WHOLE, sa.ForeignKey("tasks.id"), primary_key=True, autoincrement=False
        ),
        sa.Column("content", sa.Text(), nullable=False),
        sa.Column("version", WHOLE, nullable=False),
        sa.Column("max_backlog", WHOLE, nullable=False),
    )
    op.create_table(
        "arrivals",
        sa.Column("id", WHOLE, primary_key=True),
        sa.Column("task_id", WHOLE, sa.ForeignKey("tasks.id"), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("urgency", sa.Double(), nullable=False),
        sa.Column("received_at", MOMENT, nullable=False),
        sa.Column("attempts", WHOLE, nullable=False),
        sa.Column("held_by", sa.Text()),
        sa.Column("held_until", MOMENT),
        sa.Column("failure", sa.Text()),
        sa.Column("fields", sa.Text()),
        sa.Column("text", sa.Text(), nullable=False),
        sa.UniqueConstraint("key", "task_id"),
    )
    op.create_index("arrivals_next_ix", "arrivals", ["task_id", "urgency", "id"])
    held = sa.text("held_by IS NOT NULL")
    op.create_index(
        "arrivals_held_ix", "arrivals", ["held_by"], sqlite_where=held, postgresql_where=held
    )
    op.create_table(
        "receipts",
        sa.Column(
            "item_id", WHOLE, sa.ForeignKey("items.id"), primary_key=True, autoincrement=False
        ),
        sa.Column("task_id", WHOLE, sa.ForeignKey("tasks.id"), nullable=False),
        sa.Column("round", WHOLE, nullable=False),
        sa.Column("received_at", MOMENT, nullable=False),
    )
    op.create_index("receipts_received_at_ix", "receipts", ["received_at"])
    op.create_index("receipts_task_ix", "receipts", ["task_id", "received_at"])


def _add_workers() -> None:
    op.create_table(
        "workers",
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("tasks", sa.Text()),
        sa.Column("problems", sa.Text(), nullable=False),
        sa.Column("seen_at", MOMENT, nullable=False),
        sa.Column("alive_until", MOMENT, nullable=False),
    )
    op.create_table(
        "duties",
        sa.Column("name", sa.Text(), primary_key=True),
        sa.Column("worker_id", sa.Text(), nullable=False),
    )


def _add_webhooks() -> None:
    op.create_table(
        "webhooks",
        sa.Column("id", WHOLE, primary_key=True),
        sa.Column("url", sa.Text(), nullable=False),
        sa.Column("secret", sa.Text(), nullable=False),
        sa.Column("task_id", WHOLE, sa.ForeignKey("tasks.id")),
        sa.Column("cursor", WHOLE, nullable=False),
        sa.Column("failures", WHOLE, nullable=False),
        sa.Column("paused_until", MOMENT),
        sa.Column("created_at", MOMENT, nullable=False),
    )
    op.create_table(
        "deliveries",
        sa.Column("webhook_id", WHOLE, sa.ForeignKey("webhooks.id"), primary_key=True),
        sa.Column("verdict_id", WHOLE, sa.ForeignKey("verdicts.id"), primary_key=True),
        sa.Column("item_id", WHOLE, nullable=False),
        sa.Column("attempts", WHOLE, nullable=False),
        sa.Column("due_at", MOMENT, nullable=False),
        sa.Column("error", sa.Text()),
    )
    op.create_index("deliveries_item_ix", "deliveries", ["webhook_id", "item_id", "verdict_id"])
