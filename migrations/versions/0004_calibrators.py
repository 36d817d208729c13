"""Calibrators with their history, and what `learn` keeps about each task."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

WHOLE = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
MOMENT = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.create_table(
        "calibrators",
        sa.Column("id", WHOLE, nullable=False),
        sa.Column("task_id", WHOLE, nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("created_at", MOMENT, nullable=False),
        sa.Column("labels", WHOLE, nullable=False),
        sa.Column("accepted_share", sa.Double(), nullable=False),
        sa.Column("limits", sa.Text(), nullable=True),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("content", sa.Text(), nullable=False),
        sa.CheckConstraint(
            "state IN ('unproven', 'proven', 'withdrawn', 'ended')",
            name=op.f("calibrators_state_ck"),
        ),
        sa.ForeignKeyConstraint(["task_id"], ["tasks.id"], name=op.f("calibrators_task_id_fk")),
        sa.PrimaryKeyConstraint("id", name=op.f("calibrators_pk")),
        sa.UniqueConstraint("task_id", "digest", name=op.f("calibrators_task_id_uq")),
    )
    op.create_table(
        "learning",
        sa.Column("task_id", WHOLE, autoincrement=False, nullable=False),
        sa.Column("limits", sa.Text(), nullable=True),
        sa.Column("calibrator", sa.Text(), nullable=True),
        sa.Column("pinned", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("audit_rate", sa.Double(), nullable=True),
        sa.Column("version", WHOLE, server_default="0", nullable=False),
        sa.Column("seen", sa.Text(), nullable=True),
        sa.Column("requested_at", MOMENT, nullable=True),
        sa.Column("learned_at", MOMENT, nullable=True),
        sa.Column("progress", sa.Text(), nullable=True),
        sa.Column("state", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["task_id"], ["tasks.id"], name=op.f("learning_task_id_fk")),
        sa.PrimaryKeyConstraint("task_id", name=op.f("learning_pk")),
    )
