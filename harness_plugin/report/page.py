"""Puts the report together."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup
from matplotlib import style

from harness_plugin.calibration.cross_fitting import probe_coefficients
from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.trajectory_features import FEATURES
from harness_plugin.files.atomic import replacing
from harness_plugin.files.predictions_file import read_predictions
from harness_plugin.metrics import label_figures
from harness_plugin.report import charts, grouping, internals, tables
from harness_plugin.report.comparing import Comparison
from harness_plugin.report.curves import cuts
from harness_plugin.report.matching import Shared, shared_documents
from harness_plugin.report.part import Part, split
from review_queue.rates import FEWEST, sentences

_MEASURES = ("μ, from never to always", "δ, from unmoved to reversed")
# Control characters, halves of a surrogate pair, and the marks that reorder the text around them.
_UNSAFE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def write_report(path: Path, out: Path, *, by: str | None = None) -> list[Part]:
    """Write the page about the predictions in `path`, and return what it covers."""
    parts = _read(path)
    if by is not None:
        grouping.check_field(by, parts, path.name)
    # A user's matplotlibrc, which may ask for TeX, has no say.
    with style.context(charts.STYLE, after_reset=True):
        sections = [_sections(part, by) for part in parts]
    _write(out, "run.html", files=[path.name], parts=sections, by=by)
    return parts


def write_comparison(paths: Sequence[Path], out: Path, *, by: str | None = None) -> list[Shared]:
    """Write the page that sets each later file against the first, and return what it covers."""
    distinct = len({path.name for path in paths}) == len(paths)
    names = [path.name if distinct else str(path) for path in paths]
    runs = [_read(path) for path in paths]
    if by is not None:
        grouping.check_field(by, [part for run in runs for part in run], " or ".join(names))
    shared = shared_documents(runs, names)
    parts = [{"part": each, "comparison": Comparison(each, by)} for each in shared]
    _write(out, "comparison.html", files=names, parts=parts, by=by)
    return shared


def _read(path: Path) -> list[Part]:
    if parts := split(read_predictions(path)):
        return parts
    raise SecondlookError(f"{path} holds no predictions. `secondlook score` writes some.")


def _write(out: Path, template: str, **values: Any) -> None:
    page = _environment().get_template(template).render(values)
    with replacing(out) as file:
        file.write(page)


def _sections(part: Part, by: str | None) -> dict[str, Any]:
    marks = {name: found for name in part.methods if (found := part.marks(name))}
    pens = charts.pens(marks, part.routed_by)
    measures = internals.instabilities(part)
    paths = internals.trajectories(part)
    features = paths.features if paths else []
    reach = max((float(np.abs(x.gap).max()) for x in features), default=0)
    return {
        "part": part,
        "tasks": len({p.task for p in part.predictions}),
        "summary": tables.summarise(part),
        "groups": None if by is None else grouping.group_table(part, by),
        "table": tables.MethodTable(part),
        "reliability": {name: charts.reliability(found) for name, found in marks.items()},
        "histograms": {
            name: charts.histogram(part.confidences(name))
            for name in part.methods
            if name not in marks
        },
        "risk": charts.risk_coverage((marks[x], pens[x]) for x in marks) if marks else None,
        "pens": pens,
        "cuts": cuts(*marks[part.routed_by]) if part.routed_by in marks else [],
        "labels": tables.label_rows(part),
        "label_figures": label_figures(part.labelled, part.routed_by or "", list(part.weights)),
        "instability": [
            charts.instability(*pair) for pair in zip(measures, _MEASURES, strict=False)
        ],
        "instability_has_gold": any(measure.points for measure in measures),
        "probe": _probe(part),
        "trajectories": paths,
        "trajectory_charts": {x.feature: charts.trajectory(x, reach) for x in features},
        "documents": (tables.confident_mistakes if part.labelled else tables.least_confident)(part),
    }


def _probe(part: Part) -> dict[str, Any] | None:
    effects = probe_coefficients(part.with_gold)
    if effects is None:
        return None
    return {
        "rows": dict(zip(FEATURES, effects.T.tolist(), strict=True)),
        "layers": len(effects),
        "reach": float(np.abs(effects).max()),
    }


def _environment() -> Environment:
    # A wheel has all templates inside review_queue; a checkout has them at its top.
    root = Path(__file__).resolve().parents[2]
    folders = [root / "review_queue" / "templates" / "report", root / "templates" / "report"]
    environment = Environment(
        loader=FileSystemLoader(folders),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_visible,
    )
    environment.filters |= {"percent": _percent, "thousands": "{:,}".format}
    environment.globals |= {"MAIN": tables.MAIN, "FEWEST": FEWEST, "say": sentences}
    return environment


def _visible(value: Any) -> Any:
    if isinstance(value, Markup) or not isinstance(value, str):
        return value
    return _UNSAFE.sub(lambda found: f"⟨U+{ord(found[0]):04X}⟩", value)


def _percent(share: float | None, digits: int = 0) -> str:
    return "–" if share is None else sentences.percent(share, digits)
