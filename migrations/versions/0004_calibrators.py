"""Calibrators, their history, and the limits of each task."""

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    pass
