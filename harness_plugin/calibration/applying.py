"""What `secondlook apply` does: answer and route a predictions file again with a calibrator."""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from harness_plugin.calibration.calibrator import Calibrator
from harness_plugin.calibration.predicting import Reader, predict_stream
from harness_plugin.calibration.route_counts import RouteCounts, left_out_lines
from harness_plugin.core.collector import seldom_collecting
from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.settings import Settings
from harness_plugin.files.predictions_file import read_predictions, rereadable, write_predictions

_HELD_BYTES = 32_000_000
"""A file up to this size is parsed once and held. A larger one is read again for each pass."""


@seldom_collecting()
def apply_calibrator(
    calibrator: Path, predictions: Path, out: Path, options: Mapping[str, object]
) -> dict[str, list[str]]:
    """Write `out`, and return for each task what there is to tell about its routes.
    `options` are fields of `Settings`, each None where the user gave no value."""
    loaded, read = Calibrator.load(calibrator), _reader(rereadable(predictions))
    given = {name: value for name, value in options.items() if value is not None}
    # Another rate than the run's would drop texts from the audit sample, and close their items.
    keep_audit = "audit_rate" not in given
    predicted = predict_stream(read, Settings.take(given)[0], loaded, keep_audit=keep_audit)
    if not predicted.left_out:
        raise SecondlookError(f"{predictions} has no predictions in it.")
    counts: defaultdict[str, RouteCounts] = defaultdict(RouteCounts)
    write_predictions(out, (counts[p.task].add(p) for p in predicted.predictions))
    return {
        task: [counts[task].sentence(), predicted.notes[task], *left_out_lines(left_out)]
        for task, left_out in sorted(predicted.left_out.items())
    }


def _reader(path: Path) -> Reader:
    if path.is_file() and path.stat().st_size <= _HELD_BYTES:
        return partial(iter, list(read_predictions(path)))
    return partial(read_predictions, path)
