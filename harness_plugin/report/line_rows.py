"""Predictions as the rates see them: how each was routed, and whether its label is a random one."""

from collections import Counter
from collections.abc import Sequence

from harness_plugin.calibration.sampling import from_queue
from harness_plugin.core.records import Prediction
from review_queue.contract.routes import Route
from review_queue.rates import Row

NEARLY_ALL = 0.95
"""A data set may lack a few gold labels. With more gaps, someone has chosen what to label."""


def labelled_throughout(predictions: Sequence[Prediction]) -> set[str]:
    """The tasks whose gold labels came with the data set, and so owe nothing to routing."""
    lines = Counter(p.task for p in predictions)
    labelled = Counter(p.task for p in predictions if p.gold)
    exported = {p.task for p in predictions if from_queue(p)}
    # Audited lines without any accepted line are what is left of a file that was cut down.
    audited = {p.task for p in predictions if p.audit and route_of(p).would_accept}
    unreviewed = {p.task for p in predictions if p.route != "review"}
    nearly_all = {task for task, n in lines.items() if labelled[task] >= NEARLY_ALL * n}
    return nearly_all - exported - (audited - unreviewed)


def row_of(prediction: Prediction, *, all_labelled: bool) -> Row:
    """The same row as the queue makes of the item, where the line is from an export."""
    extra = prediction.model_extra or {}
    # The queue does not judge an answer that may have been fitted to the verdict.
    judged = extra.get("routed_label") if from_queue(prediction) else None
    route = route_of(prediction)
    return Row(
        calibrator=route.calibrator,
        would_accept=route.would_accept,
        promised=route.promised,
        label=judged if isinstance(judged, str) else route.label,
        sampled=all_labelled or route.audit,
        sample_rate=1.0 if all_labelled else route.sample_rate or None,
        held_out=route.measures,
        late=extra.get("sampled_late") is True,
        verdict=tuple(sorted(set(prediction.gold or ()))),
    )


def route_of(prediction: Prediction) -> Route:
    return Route.of(vars(prediction) | (prediction.model_extra or {}))
