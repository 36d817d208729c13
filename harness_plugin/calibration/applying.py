"""What `secondlook apply` does: answer and route a predictions file again with a calibrator."""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from harness_plugin.calibration.calibrator import Calibrator
from harness_plugin.calibration.predicting import predict_stream
from harness_plugin.calibration.route_counts import RouteCounts
from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.settings import Settings
from harness_plugin.files.predictions_file import read_predictions, rereadable, write_predictions


def apply_calibrator(
    calibrator: Path, predictions: Path, out: Path, options: Mapping[str, object]
) -> tuple[dict[str, RouteCounts], dict[str, dict[str, str]]]:
    """Write `out`, and return each task's routes and the methods that were left out of it.
    `options` are fields of `Settings`, each None where the user gave no value."""
    loaded, read = Calibrator.load(calibrator), partial(read_predictions, rereadable(predictions))
    given = {name: value for name, value in options.items() if value is not None}
    # Another rate than the run's would drop texts from the audit sample, and close their items.
    stored = (rate for p in read() if (rate := p.review_probability) is not None and rate < 1)
    if "audit_rate" not in given and (audit_rate := next(stored, None)) is not None:
        given["audit_rate"] = audit_rate
    predicted = predict_stream(read, Settings.take(given)[0], loaded)
    if not predicted.left_out:
        raise SecondlookError(f"{predictions} has no predictions in it.")
    counts: defaultdict[str, RouteCounts] = defaultdict(RouteCounts)
    write_predictions(out, (counts[p.task].add(p) for p in predicted.predictions))
    return counts, predicted.left_out
