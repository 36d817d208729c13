"""Reading a stored prediction, which review, the item pages, `learn` and export all need."""

import json
from collections.abc import Callable
from typing import Any

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from review_queue.db.models import Prediction, Run, Task

_LINE = (
    select(Prediction.line, Task)
    .join(Run, Run.id == Prediction.run_id)
    .join(Task, Task.id == Run.task_id)
    .where(Prediction.item_id == bindparam("item"), Prediction.run_id == bindparam("run"))
)
_KEYED_BY_LABEL: dict[str, Callable[[Any, Any], Any]] = {
    "descriptions": lambda kept, merged: kept,
    "synonyms": lambda kept, merged: list(dict.fromkeys(kept + merged)),
    "max_miss": lambda kept, merged: min(kept, merged) if _are_shares([kept, merged], 2) else kept,
}
"""The fields whose keys are labels, and how the values of two merged labels become one."""


def read_prediction(session: Session, item_id: int, run_id: int) -> dict[str, Any]:
    """What `decode_line` makes of an item's line from that run; {} if it has been erased."""
    found = session.execute(_LINE, {"item": item_id, "run": run_id}).first()
    return decode_line(*found) if found else {}


def decode_line(line: bytes, task: Task, evidence: bytes | None = None) -> dict[str, Any]:
    """A stored line with today's labels, and without the data set's answer, which none may see."""
    fields = json.loads(line)
    fields.pop("gold", None)
    fields.pop("gold_share", None)
    if evidence is not None:
        fields["evidence"] = json.loads(evidence)
    if isinstance(fields.get("scores"), dict) and not (fields.get("source") or fields.get("probs")):
        # Another classifier's own. An export puts calibrated ones in their place.
        fields.setdefault("given_scores", fields["scores"])
    if task.renamed_labels or task.added_labels:
        _update_labels(fields, task)
    return fields


def offered_labels(labels: list[str], task: Task) -> list[str]:
    """The labels that a line offers today: renamed, merged, and followed by the added ones."""
    if not task.renamed_labels and not task.added_labels:
        return labels
    return list(dict.fromkeys([*map(task.current_label, labels), *task.added_labels]))


def _update_labels(fields: dict[str, Any], task: Task) -> None:
    renamed = task.current_label
    scored = [renamed(label) for label in fields["labels"]]
    labels = fields["labels"] = offered_labels(fields["labels"], task)
    if "evidence" in fields:
        # Evidence is opaque here, and is in the order of the labels that the model was given.
        positions = _rename_each(fields.get("scored_labels"), task) or scored
        if positions != labels or "scored_labels" in fields:
            fields["scored_labels"] = positions

    if isinstance(harmless := fields.get("harmless"), str):
        harmless = fields["harmless"] = renamed(harmless)
    for answer in (fields, *(fields.get("methods") or {}).values()):
        answer["label"] = renamed(answer["label"])
        for name in ("scores", "given_scores"):
            if isinstance(answer.get(name), dict):
                answer[name] = _renamed_scores(answer[name], task, harmless)
        if scored != labels and _are_shares(answer.get("probs"), len(scored)):
            shares = dict.fromkeys(labels, 0.0)
            for label, share in zip(scored, answer["probs"], strict=True):
                shares[label] += share
            answer["probs"] = [min(share, 1.0) for share in shares.values()]
    explanation = fields.get("explanation") or {}
    for vote in explanation.get("silent_vote") or ():
        vote["label"] = renamed(vote["label"])
    for hint in explanation.get("hints") or ():
        hint["hinted"], hint["answer"] = renamed(hint["hinted"]), renamed(hint["answer"])
    if marked := _rename_each(fields.get("always_review"), task):
        fields["always_review"] = list(dict.fromkeys(marked))

    for name, join in _KEYED_BY_LABEL.items():
        if isinstance(values := fields.get(name), dict):
            kept = fields[name] = {x: value for x, value in values.items() if renamed(x) == x}
            for old, value in values.items():
                if (new := renamed(old)) != old:
                    kept[new] = join(kept[new], value) if new in kept else value
    if described := {label: words for label, words in task.added_labels.items() if words}:
        fields["descriptions"] = described | (fields.get("descriptions") or {})


def _renamed_scores(scores: dict[str, Any], task: Task, harmless: object) -> dict[str, Any]:
    """Merged labels keep the higher score. One that is merged into the harmless label has none."""
    if not _are_shares(list(scores.values()), len(scores)):
        return scores
    merged: dict[str, Any] = {}
    for label, score in scores.items():
        if (new := task.current_label(label)) != harmless:
            merged[new] = max(score, merged.get(new, 0))
    return merged


def _rename_each(value: Any, task: Task) -> list[str] | None:
    """None unless it is a list of labels: another tool's line may use the field for other ends."""
    if isinstance(value, list) and all(isinstance(label, str) for label in value):
        return [task.current_label(label) for label in value]
    return None


def _are_shares(value: Any, count: int) -> bool:
    return (
        isinstance(value, list)
        and len(value) == count
        and all(type(share) in (int, float) and 0 <= share <= 1 for share in value)
    )
