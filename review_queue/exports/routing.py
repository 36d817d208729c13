"""An exported line tells its item's routing as it is now, and its sampling over all rounds."""

from typing import Any

from review_queue.contract.routes import CALIBRATOR_DIGEST, Reason
from review_queue.db.columns import AnyRow
from review_queue.db.models import Item

ROUTING_COLUMNS = (
    *(Item.routed_label, Item.routed_confidence, Item.method, Item.reason, Item.rerouted),
    *(Item.would_accept, Item.promised, Item.calibrator, Item.held_out, Item.asked),
    *(Item.audit, Item.sample_rate, Item.sampled_late, Item.review_probability),
)
_QUEUES_OWN_REASONS = (
    *(Reason.SAMPLE, Reason.NO_GUARANTEE, Reason.APPEAL),
    *(Reason.EDIT, Reason.WATCHED_AUTHOR, Reason.COPY),
)
_FROM_AN_EXPORT = ("verdict_origin", "copy_of", "routed_label", "sampled_late", "guarantee")


def show_routing(record: dict[str, Any], item: AnyRow, *, is_newest: bool) -> None:
    """Only the item's newest line takes its routing. An older one keeps its own answer."""
    if "decided_by" in record:  # an export that was enqueued again says what was true then
        for name in _FROM_AN_EXPORT:
            record.pop(name, None)
    if is_newest:
        _show_answer(record, item)
    if item.state != "accepted" or (is_newest and item.rerouted):
        record["route"] = "accept" if item.state == "accepted" else "review"
        record["audit"] = item.audit
        record["review_probability"] = item.review_probability
    if item.asked and item.state in ("open", "disputed"):
        record["reason"] = Reason.SAMPLE.value
    elif item.reason in _QUEUES_OWN_REASONS or (is_newest and item.rerouted):
        record["reason"] = item.reason
    if item.sample_rate is not None:
        _put(record, "sample_rate", item.sample_rate, (int, float))
    if item.sampled_late:
        record["sampled_late"] = True


def _show_answer(record: dict[str, Any], item: AnyRow) -> None:
    if item.rerouted:
        answer = {"label": item.routed_label, "confidence": item.routed_confidence}
        record |= (
            answer | {"method": item.method} | ({"scores": item.scores} if item.scores else {})
        )
        if item.method and record.get("methods"):
            earlier = record["methods"].get(item.method, {})
            if any(earlier.get(name) != value for name, value in answer.items()):
                record["methods"][item.method] = answer
    elif record["label"] != item.routed_label:
        record["routed_label"] = item.routed_label
    for name in ("would_accept", "promised", "held_out"):
        _put(record, name, getattr(item, name), bool)
    named = record.get("calibrator")
    if named is None or (isinstance(named, str) and CALIBRATOR_DIGEST.fullmatch(named)):
        record.pop("calibrator", None)
        if item.calibrator:
            record["calibrator"] = item.calibrator


def _put(record: dict[str, Any], name: str, value: Any, kind: Any) -> None:
    """Set a field, unless another tool has used its name for something else."""
    if record.get(name) is None or isinstance(record[name], kind):
        record[name] = value
