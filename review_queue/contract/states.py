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


class Pending(StrEnum):
    """What an item still needs of people, although it may have final labels."""

    DECISION = "decision"
    """Readers have reported it."""
    OPINION = "opinion"
    """Its verdict was drawn for a second opinion."""
    RULING = "ruling"
    """The people who looked again disagreed, or one of them escalated it."""
