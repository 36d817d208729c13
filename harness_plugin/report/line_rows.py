"""Predictions as the rates see them: how each was routed, and whether its label is a random one."""

from collections import Counter
from collections.abc import Sequence

from harness_plugin.calibration.routing import AUDIT
from harness_plugin.calibration.sampling import from_queue
from harness_plugin.core.records import Prediction
from review_queue.rates import Row

NEARLY_ALL = 0.95
"""A data set may lack a few gold labels. With more gaps, someone has chosen what to label."""


def labelled_throughout(predictions: Sequence[Prediction]) -> set[str]:
    """The tasks whose gold labels came with the data set, and so owe nothing to routing."""
    lines = Counter(p.task for p in predictions)
    labelled = Counter(p.task for p in predictions if p.gold)
    exported = {p.task for p in predictions if from_queue(p)}
    # Audited lines without any accepted line are what is left of a file that was cut down.
    audited = {p.task for p in predictions if p.audit and would_accept(p)}
    unreviewed = {p.task for p in predictions if p.route != "review"}
    nearly_all = {task for task, n in lines.items() if labelled[task] >= NEARLY_ALL * n}
    return nearly_all - exported - (audited - unreviewed)


def row_of(prediction: Prediction, *, all_labelled: bool) -> Row:
    """The same row as the queue makes of the item, where the line is from an export."""
    extra = prediction.model_extra or {}
    # The queue does not judge an answer that may have been fitted to the verdict.
    judged = extra.get("routed_label") if from_queue(prediction) else None
    return Row(
        calibrator=prediction.calibrator,
        would_accept=would_accept(prediction),
        promised=bool(prediction.promised),
        label=judged if isinstance(judged, str) else prediction.label,
        sampled=all_labelled or bool(prediction.audit),
        sample_rate=1.0 if all_labelled else _sample_rate(prediction),
        held_out=prediction.held_out is not False,
        late=extra.get("sampled_late") is True,
        verdict=tuple(sorted(set(prediction.gold or ()))),
    )


def would_accept(prediction: Prediction) -> bool:
    """Another classifier's lines do not say, nor do those of release 0.1."""
    if not prediction.label:
        return False
    if prediction.would_accept is not None:
        return prediction.would_accept
    if from_queue(prediction) and prediction.evidence:
        # In that release's exports, only the reason is from the newest routing.
        return prediction.reason in (None, AUDIT)
    by_chance = bool(prediction.audit) and _audit_rate(prediction) is not None
    return prediction.route == "accept" or prediction.reason == AUDIT or by_chance


def _sample_rate(prediction: Prediction) -> float | None:
    return prediction.sample_rate or _audit_rate(prediction)


def _audit_rate(prediction: Prediction) -> float | None:
    probability = prediction.review_probability
    return probability if probability is not None and probability < 1 else None
