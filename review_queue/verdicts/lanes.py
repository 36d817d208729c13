"""Which items are served ahead of the others of their urgency. The lowest lane comes first."""

SECOND_OPINION = -1
"""Behind a backlog it would never be given."""
EDIT = -1
"""The platform has lost a person's verdict, and waits for another."""
APPEAL = -4
"""An author waits, and the text has no final labels. That weighs as much as three reports."""


def reported(reports: int) -> int:
    return -1 - reports
