"""Texts that wait for a model, workers, webhooks and appeals."""

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    pass
