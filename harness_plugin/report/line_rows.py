"""Predictions as the rates see them: how each was routed, and whether its label is a random one."""

from collections import defaultdict
from collections.abc import Sequence

from harness_plugin.calibration.sampling import Coverage, from_queue
from harness_plugin.core.records import Prediction
from review_queue.contract.routes import Reason, Route, answered_labels
from review_queue.rates import Row


def labelled_throughout(predictions: Sequence[Prediction]) -> set[str]:
    """The tasks whose gold labels came with the data set, and so owe nothing to routing."""
    coverage: defaultdict[str, Coverage] = defaultdict(Coverage)
    for prediction in predictions:
        coverage[prediction.task].add(prediction)
    return {task for task, found in coverage.items() if found.complete}


def row_of(prediction: Prediction, *, all_labelled: bool) -> Row:
    """The same row as the queue makes of the item, where the line is from an export."""
    extra = prediction.model_extra or {}
    # The queue does not judge an answer that may have been fitted to the verdict.
    judged = extra.get("routed_label") if from_queue(prediction) else None
    route = route_of(prediction)
    row = Row(
        calibrator=route.calibrator,
        would_accept=route.would_accept,
        promised=route.promised,
        label=judged if isinstance(judged, str) else route.label,
        sampled=all_labelled or route.audit,
        sample_rate=1.0 if all_labelled else route.sample_rate or None,
        held_out=route.measures,
        late=extra.get("sampled_late") is True,
        verdict=tuple(sorted(set(prediction.gold or ()))),
        answer=tuple(answered_labels(route.label, route.scores)) if route.scores else (),
    )
    if guarantee_in(prediction) is None:
        return row
    audited = route.reason == Reason.AUDIT and not route.audit
    row = row._replace(label=extra.get("routed_label", row.label))
    return row.under_learn(accepted=extra.get("state") == "accepted", audited=audited)


def guarantee_in(prediction: Prediction) -> str | None:
    """What an export says is proven, in a task that `learn` manages."""
    extra = prediction.model_extra or {}
    said = extra.get("guarantee")
    return said if isinstance(said, str) and "decided_by" in extra else None


def route_of(prediction: Prediction) -> Route:
    return Route.of(vars(prediction) | (prediction.model_extra or {}))
