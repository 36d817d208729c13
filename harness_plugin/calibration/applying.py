"""What `secondlook apply` does: answer and route a predictions file again with a calibrator."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TypeVar

from harness_plugin.calibration.calibrator import Calibrator
from harness_plugin.calibration.predicting import Pass, Predictor, predictor_for
from harness_plugin.calibration.route_counts import RouteCounts, left_out_lines
from harness_plugin.core.collector import seldom_collecting
from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.processes import in_processes
from harness_plugin.core.records import ScoredDocument
from harness_plugin.core.settings import Settings
from harness_plugin.files.atomic import replacing
from harness_plugin.files.predictions_file import (
    numbered_lines,
    parse_lines,
    read_predictions,
    rereadable,
    to_line,
)

R = TypeVar("R")

_HELD_BYTES = 16_000_000
"""A file up to this size is parsed once and held. A larger one is read again for each pass, and
its parts are shared among the cores."""
_LINES_IN_A_PART = 256


@seldom_collecting()
def apply_calibrator(
    calibrator: Path, predictions: Path, out: Path, options: Mapping[str, object]
) -> dict[str, list[str]]:
    """Write `out`, and return for each task what there is to tell about its routes.
    `options` are fields of `Settings`, each None where the user gave no value."""
    loaded, over = Calibrator.load(calibrator), _passes_over(rereadable(predictions))
    given = {name: value for name, value in options.items() if value is not None}
    # Another rate than the run's would drop texts from the audit sample, and close their items.
    keep_audit = "audit_rate" not in given
    predictor = predictor_for(over, Settings.take(given)[0], loaded, keep_audit=keep_audit)
    if not predictor.plans:
        raise SecondlookError(f"{predictions} has no predictions in it.")
    counts: defaultdict[str, RouteCounts] = defaultdict(RouteCounts)
    with replacing(out) as file:
        for lines, routes in over(partial(_predicted, predictor)):
            file.writelines(lines)
            for task, more in routes.items():
                counts[task].extend(more)
    return {
        task: [counts[task].sentence(), predictor.notes[task], *left_out_lines(left_out)]
        for task, left_out in sorted(predictor.left_out.items())
    }


def _predicted(
    predictor: Predictor, documents: Iterable[ScoredDocument]
) -> tuple[list[str], dict[str, RouteCounts]]:
    counts: defaultdict[str, RouteCounts] = defaultdict(RouteCounts)
    return [to_line(counts[p.task].add(p)) + "\n" for p in predictor(documents)], counts


def _passes_over(path: Path) -> Pass:
    if path.is_file() and path.stat().st_size <= _HELD_BYTES:
        held = list(read_predictions(path))
        return lambda work: [work(held)]
    return lambda work: in_processes(partial(_on_lines, work, path), _parts(path))


def _parts(path: Path) -> Iterator[list[tuple[int, str]]]:
    lines = numbered_lines(path)
    while part := list(islice(lines, _LINES_IN_A_PART)):
        yield part


def _on_lines(
    work: Callable[[Iterable[ScoredDocument]], R], path: Path, lines: list[tuple[int, str]]
) -> R:
    return work(parse_lines(path, lines))
