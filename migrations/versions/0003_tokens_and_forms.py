"""Named API tokens that belong to no person, drafts, and who may not be given an appeal."""

from collections import Counter
from datetime import UTC, datetime

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

WHOLE = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
MOMENT = sa.DateTime(timezone=True)


def upgrade() -> None:
    api_tokens = op.create_table(
        "api_tokens",
        sa.Column("id", WHOLE, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.Column("made_by", WHOLE, nullable=True),
        sa.Column("created_at", MOMENT, nullable=False),
        sa.Column("revoked_at", MOMENT, nullable=True),
        _refers("api_tokens", "made_by", "users"),
        sa.PrimaryKeyConstraint("id", name=op.f("api_tokens_pk")),
        sa.UniqueConstraint("digest", name=op.f("api_tokens_digest_uq")),
    )
    op.create_table(
        "drafts",
        sa.Column("user_id", WHOLE, nullable=False),
        sa.Column("item_id", WHOLE, nullable=False),
        sa.Column("round", WHOLE, nullable=False),
        sa.Column("labels", sa.Text(), nullable=False),
        sa.Column("note", sa.Text(), nullable=False),
        sa.Column("edited_at", MOMENT, nullable=False),
        _refers("drafts", "user_id", "users"),
        _refers("drafts", "item_id", "items"),
        sa.PrimaryKeyConstraint("user_id", "item_id", name=op.f("drafts_pk")),
    )
    op.create_index(op.f("drafts_item_id_ix"), "drafts", ["item_id"])
    op.create_table(
        "barred_users",
        sa.Column("item_id", WHOLE, nullable=False),
        sa.Column("round", WHOLE, nullable=False),
        sa.Column("user_id", WHOLE, nullable=False),
        _refers("barred_users", "item_id", "items"),
        _refers("barred_users", "user_id", "users"),
        sa.PrimaryKeyConstraint("item_id", "round", "user_id", name=op.f("barred_users_pk")),
    )
    _move_api_tokens(api_tokens)


def _refers(table: str, column: str, target: str) -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint([column], [f"{target}.id"], name=op.f(f"{table}_{column}_fk"))


def _move_api_tokens(api_tokens: sa.Table) -> None:
    """Each token that works is named after its lead, as "lena-1". Its age is not known."""
    working = sa.text(
        "SELECT digest, users.id, name FROM tokens JOIN users ON users.id = user_id "
        "WHERE kind = 'api' AND role = 'lead' AND NOT disabled ORDER BY users.id, digest"
    )
    numbers: Counter[int] = Counter()
    rows = []
    for digest, user_id, name in op.get_bind().execute(working):
        numbers[user_id] += 1
        identity = {"name": f"{name}-{numbers[user_id]}", "digest": digest, "made_by": user_id}
        rows.append(identity | {"created_at": datetime.now(UTC)})
    op.bulk_insert(api_tokens, rows)
    op.execute("DELETE FROM tokens WHERE kind = 'api'")
