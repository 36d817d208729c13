"""Puts the report together."""

import re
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
from harness_plugin.report import charts, internals, tables
from harness_plugin.report.part import Part, split
from harness_plugin.report.rates import cuts

_MEASURES = ("μ, from never to always", "δ, from unmoved to reversed")
# Control characters, halves of a surrogate pair, and the marks that reorder the text around them.
_UNSAFE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def write_report(path: Path, out: Path) -> list[Part]:
    """Write the page about the predictions in `path`, and return what it covers."""
    parts = split(read_predictions(path))
    if not parts:
        raise SecondlookError(f"{path} holds no predictions. `secondlook score` writes some.")
    # A user's matplotlibrc, which may ask for TeX, has no say.
    with style.context(charts.STYLE, after_reset=True):
        sections = [_sections(part) for part in parts]
    page = _environment().get_template("page.html").render(file=path.name, parts=sections)
    with replacing(out) as file:
        file.write(page)
    return parts


def _sections(part: Part) -> dict[str, Any]:
    marks = {name: found for name in part.methods if (found := part.marks(name))}
    pens = charts.pens(marks, part.routed_by)
    measures = internals.instabilities(part)
    paths = internals.trajectories(part)
    features = paths.features if paths else []
    reach = max((float(np.abs(x.gap).max()) for x in features), default=0)
    return {
        "part": part,
        "models": sorted({p.source.model for p in part.predictions if p.source}),
        "tasks": len({p.task for p in part.predictions}),
        "summary": tables.summarise(part),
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
    effects = probe_coefficients(part.labelled)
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
    environment.globals["MAIN"] = tables.MAIN
    return environment


def _visible(value: Any) -> Any:
    if isinstance(value, Markup) or not isinstance(value, str):
        return value
    return _UNSAFE.sub(lambda found: f"⟨U+{ord(found[0]):04X}⟩", value)


def _percent(share: float | None, digits: int = 0) -> str:
    """Never 0% or 100% for what is not."""
    if share is None:
        return "–"
    step = 10.0**-digits
    if 0 < 100 * share < step / 2:
        return f"<{step:g}%"
    return f">{100 - step:g}%" if 100 - step / 2 <= 100 * share < 100 else f"{share:.{digits}%}"
