"""Tokens with a task and a purpose, retention, sealed texts, and webhooks that can be stopped."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

WHOLE = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
MOMENT = sa.DateTime(timezone=True)


def upgrade() -> None:
    _tokens()
    _retention()
    op.add_column("webhooks", sa.Column("proxy", sa.Text(), nullable=True))
    op.add_column("webhooks", sa.Column("stopped_at", MOMENT, nullable=True))
    op.add_column("workers", sa.Column("public_key", sa.LargeBinary(), nullable=True))
    op.create_table(
        "sealed_texts",
        sa.Column("id", WHOLE, nullable=False),
        sa.Column("task_id", WHOLE, nullable=False),
        sa.Column("worker_id", sa.Text(), nullable=False),
        sa.Column("sender_key", sa.LargeBinary(), nullable=False),
        sa.Column("expires_at", MOMENT, nullable=False),
        sa.Column("question", sa.LargeBinary(), nullable=True),
        sa.Column("answer", sa.LargeBinary(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("sealed_texts_pk")),
    )


def _tokens() -> None:
    with op.batch_alter_table("api_tokens") as table:
        table.add_column(sa.Column("task_id", WHOLE, nullable=True))
        table.add_column(sa.Column("can", sa.Text(), nullable=True))
        table.create_foreign_key(op.f("api_tokens_task_id_fk"), "tasks", ["task_id"], ["id"])
    op.execute("""UPDATE api_tokens SET can = '["post", "read", "enqueue"]'""")
    with op.batch_alter_table("api_tokens") as table:
        table.alter_column("can", existing_type=sa.Text(), nullable=False)
    with op.batch_alter_table("tokens") as table:
        table.drop_constraint(op.f("tokens_kind_ck"), type_="check")
        kinds = "kind IN ('login', 'invitation', 'setup')"
        table.create_check_constraint(op.f("tokens_kind_ck"), kinds)


def _retention() -> None:
    op.add_column("tasks", sa.Column("keep_hours", WHOLE, nullable=True))
    op.add_column("tasks", sa.Column("trimmed_to", WHOLE, server_default="0", nullable=False))
    op.add_column(
        "items", sa.Column("retired", sa.Boolean(), server_default=sa.false(), nullable=False)
    )
    op.create_index(
        "items_age_ix",
        "items",
        ["task_id", "purged_at", "created_at"],
        sqlite_where=sa.text("NOT retired"),
        postgresql_where=sa.text("NOT retired"),
    )
    op.create_index(op.f("verdicts_item_id_ix"), "verdicts", ["item_id"])
    op.create_table(
        "retired_counts",
        sa.Column("task_id", WHOLE, nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("items", WHOLE, nullable=False),
        sa.ForeignKeyConstraint(["task_id"], ["tasks.id"], name=op.f("retired_counts_task_id_fk")),
        sa.PrimaryKeyConstraint("task_id", "state", name=op.f("retired_counts_pk")),
    )
