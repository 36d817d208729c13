"""Named API tokens, and what the forms keep."""

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    pass
