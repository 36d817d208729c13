"""The states of an item."""

from enum import StrEnum


class State(StrEnum):
    OPEN = "open"
    """It waits for a person, or is held until a guarantee covers it."""
    DISPUTED = "disputed"
    DECIDED = "decided"
    """People gave its final labels."""
    ACCEPTED = "accepted"
    """The model gave them."""
    DROPPED = "dropped"
