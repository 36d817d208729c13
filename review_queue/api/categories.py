"""A task's labels, and the names that other services' clients know them by."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from review_queue.db.models import Task

OPENAI = (
    *("harassment", "harassment/threatening", "hate", "hate/threatening"),
    *("illicit", "illicit/violent", "self-harm", "self-harm/instructions", "self-harm/intent"),
    *("sexual", "sexual/minors", "violence", "violence/graphic"),
)
ANY_HARM = "TOXICITY"
"""Perspective's usual attribute. Its score is about all of a task's harmful labels."""

_USUAL = {
    ("toxic", "toxicity", "rude", "abuse", "abusive"): ("harassment", ANY_HARM),
    ("severe_toxic", "severe_toxicity"): ("harassment", "SEVERE_TOXICITY"),
    ("insult", "harassment"): ("harassment", "INSULT", ANY_HARM),
    ("threat", "violence"): ("violence", "harassment/threatening", "THREAT"),
    ("hate", "identity_hate", "identity_attack"): ("hate", "IDENTITY_ATTACK"),
    ("obscene", "profanity"): ("PROFANITY", "OBSCENE"),
    ("sexual", "sexual_explicit"): ("sexual", "SEXUALLY_EXPLICIT"),
    ("self_harm",): ("self-harm",),
}
_BY_LABEL = {label: names for labels, names in _USUAL.items() for label in labels}


@dataclass(frozen=True)
class Categories:
    harmless: str
    of_label: dict[str, set[str]]
    """For each harmful label, the categories and attributes that it counts for, in lower case."""

    @classmethod
    def of(cls, task: Task, labels: Iterable[Mapping[str, Any]], harmless: str) -> Self:
        """`labels` are a label set's. One that a lead has renamed keeps its categories."""
        of_label: dict[str, set[str]] = {}
        for label in (*labels, *({"name": name} for name in task.added_labels)):
            name, given = task.current_label(label["name"]), label.get("categories")
            usual = _BY_LABEL.get(label["name"].lower().replace(" ", "_").replace("-", "_"), ())
            names = (name, *(usual if given is None else given))
            of_label.setdefault(name, set()).update(each.lower() for each in names)
        harmless = task.current_label(harmless)
        of_label.pop(harmless, None)
        return cls(harmless, of_label)

    def labels_for(self, category: str) -> list[str]:
        return [label for label, names in self.of_label.items() if category.lower() in names]
