"""How imported labels become an item's verdict."""

from collections.abc import Mapping, Sequence
from typing import Any

from review_queue.db.models import Task


def label_named(name: str, offered: Sequence[str], task: Task) -> str | None:
    """The offered label that `name` means, as it is or was called, in any letter case."""
    if (label := task.current_label(name)) in offered:
        return label
    meanings = dict(zip(offered, offered, strict=True)) | task.renamed_labels
    folded = name.strip().casefold()
    found = {x for word, x in meanings.items() if word.casefold() == folded and x in offered}
    return found.pop() if len(found) == 1 else None


def verdict_of(names: Sequence[str], offered: Sequence[str], task: Task) -> list[str] | None:
    """None if one of the names means no offered label."""
    labels = {label_named(name, offered, task) for name in names}
    return None if None in labels else sorted(label for label in labels if label is not None)


def verdict_columns(
    item: Mapping[str, Any], verdict: list[str], origin: str, uniform_share: float | None
) -> dict[str, Any]:
    """The columns of an item that takes an imported verdict.

    An item that was waiting keeps its sampling record. For an accepted one nothing is known of why
    it was labelled, so it stands for itself alone, unless it is part of a uniform sample.
    """
    columns: dict[str, Any] = {
        "state": "decided",
        "verdict": verdict,
        "verdict_origin": origin,
        **dict.fromkeys(("copy_of", "follows", "pending")),
        "overruled": item["label"] not in verdict if item["label"] else None,
    }
    if item["state"] == "accepted":
        columns["review_probability"] = 1.0
    return columns | sample_columns(item, uniform_share)


def sample_columns(item: Mapping[str, Any], uniform_share: float | None) -> dict[str, Any]:
    """The columns that put an item in the audit sample, as one of a uniform share of all texts."""
    if uniform_share is None:
        return {}
    rate = max(uniform_share, item["sample_rate"] or 0.0)
    by_chance = item["spot_check"] or not item["needs_person"]
    return {
        "audit": True,
        "spot_check": by_chance,
        "sample_rate": rate,
        "review_probability": rate if by_chance else item["review_probability"],
    }
