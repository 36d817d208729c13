"""A score for each label, verdicts that were copied, and the records of the audit bound."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

WHOLE = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.add_column("items", sa.Column("scores", sa.Text(), nullable=True))
    op.add_column("items", sa.Column("copy_of", WHOLE, nullable=True))
