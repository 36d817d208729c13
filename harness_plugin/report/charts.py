"""The plots, as inline SVG. Their colours are the page's CSS variables, so one drawing serves the
light and the dark theme. No user's text is drawn: titles and legends are HTML."""

import io
import re
from collections.abc import Iterable, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from harness_plugin.core.arrays import Floats, Ints
from harness_plugin.metrics import formulas
from harness_plugin.metrics.formulas import BINS, equal_width_bins
from harness_plugin.report.curves import Point, by_bin
from harness_plugin.report.internals import Instability, Trajectory
from harness_plugin.report.part import Marks

_DASHES = (
    (8, 1.5),
    (4, 2),
    (1, 1.4),
    (6, 1.5, 1, 1.5),
    (2.5, 2.5),
    (4, 1.5, 1, 1.5, 1, 1.5),
    (1, 3),
)
_VARIABLES = ("ink", "muted", "line", "card", "right", "wrong", *(f"s{n}" for n in range(6)))
_COLOUR = {name: f"#0100{number:02x}" for number, name in enumerate(_VARIABLES)}
STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "secondlook",
    "font.size": 9.5,
    "axes.edgecolor": _COLOUR["line"],
    "axes.labelcolor": _COLOUR["muted"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.axisbelow": True,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "grid.color": _COLOUR["line"],
    "grid.linewidth": 0.6,
    "xtick.color": _COLOUR["line"],
    "xtick.labelcolor": _COLOUR["muted"],
    "ytick.labelcolor": _COLOUR["muted"],
    "ytick.left": False,
    "ytick.major.pad": 1,
}
_SMALL, _LARGE = 2.9, 4.6


class Pen(NamedTuple):
    colour: str
    dashes: tuple[float, ...]
    width: float


def pens(methods: Iterable[str], routing: str | None) -> dict[str, Pen]:
    """The method that routes is bold and solid. The others differ in dashes, not only colour."""
    others = (Pen(f"s{n % 6}", _DASHES[n % len(_DASHES)], 1.1) for n in count())
    return {name: Pen("right", (), 2.2) if name == routing else next(others) for name in methods}


def reliability(marks: Marks) -> Markup:
    """Accuracy in each bin of confidence, above the histogram of those bins."""
    figure, (top, bottom) = _figure(_SMALL, 1.9, 0.75)
    bins = equal_width_bins(marks.confidence)
    top.plot([0, 1], [0, 1], color=_COLOUR["muted"], linewidth=0.8, dashes=(4, 3))
    _points(top, by_bin(bins, *marks))
    _percent_right(top)
    right = np.bincount(bins[marks.right], minlength=BINS)
    _bars(bottom, right, "right")
    _bars(bottom, np.bincount(bins[~marks.right], minlength=BINS), "wrong", right)
    _confidence_axis(bottom)
    return _svg(figure)


def histogram(confidence: Floats) -> Markup:
    figure, (axes,) = _figure(_SMALL, 1.4)
    _bars(axes, np.bincount(equal_width_bins(confidence), minlength=BINS), "right")
    _confidence_axis(axes)
    return _svg(figure)


def risk_coverage(lines: Iterable[tuple[Marks, Pen]]) -> Markup:
    figure, (axes,) = _figure(_LARGE, 2.7)
    for marks, pen in lines:
        share, risk = formulas.risk_coverage(*marks)
        # The first few answers are noise that would set the scale; more points only add bytes.
        first = min(int(np.searchsorted(share, min(0.05, 20 / len(marks.right)))), len(share) - 1)
        shown = np.unique(np.linspace(first, len(share) - 1, 300).astype(int))
        axes.plot(
            share[shown],
            risk[shown],
            color=_COLOUR[pen.colour],
            dashes=pen.dashes,
            linewidth=pen.width,
            marker="o" if len(shown) == 1 else "",
            clip_on=False,
        )
    axes.set(xlim=(0, 1), xlabel="share accepted, most confident first", ylabel="wrong among them")
    axes.set_ylim(0, min(1, max(axes.get_ylim()[1], 0.05)))
    axes.xaxis.set_major_formatter(PercentFormatter(1, 0))
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    return _svg(figure)


def instability(measure: Instability, name: str) -> Markup:
    figure, panels = _figure(_LARGE, *((1.6, 0.6) if measure.points else (1.4,)))
    if measure.points:
        _points(panels[0], measure.points)
        _percent_right(panels[0])
    _bars(panels[-1], np.bincount(equal_width_bins(measure.values), minlength=BINS), "muted")
    _count_axis(panels[-1], name)
    return _svg(figure)


def trajectory(feature: Trajectory, reach: float) -> Markup:
    """Two mean trajectories, above their gap. They are often too close to tell apart without."""
    figure, (top, bottom) = _figure(_SMALL, 1.5, 0.85)
    layers = np.arange(1, len(feature.gap) + 1)
    top.plot(layers, feature.first, color=_COLOUR["right"], linewidth=1.8)
    top.plot(layers, feature.second, color=_COLOUR["wrong"], linewidth=1.8, dashes=(2.5, 1.5))
    top.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    top.set_ylabel("mean")
    bottom.bar(layers, feature.gap, color=_COLOUR["muted"], width=0.7)
    reach = max(0.1, np.ceil(reach * 10) / 10)
    bottom.set(xlabel="layer", ylabel="gap", ylim=(-reach, reach), yticks=[-reach, 0, reach])
    bottom.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    return _svg(figure)


def _figure(width: float, *heights: float) -> tuple[Figure, list[Axes]]:
    """Panels of these heights in inches, one above the other, with one x axis."""
    gap, left, below, above = 0.22, 0.68, 0.5, 0.1
    height = sum(heights) + gap * (len(heights) - 1) + below + above
    figure = Figure(figsize=(width, height))
    layout = {
        "left": left / width,
        "right": 1 - 0.22 / width,
        "bottom": below / height,
        "top": 1 - above / height,
        "hspace": gap / np.mean(heights),
    }
    panels = figure.subplots(
        len(heights), sharex=True, squeeze=False, height_ratios=heights, gridspec_kw=layout
    )[:, 0]
    for axes in panels:
        axes.yaxis.set_label_coords(-(left - 0.14) / (width - left - 0.22), 0.5)
    return figure, list(panels)


def _points(axes: Axes, points: Sequence[Point]) -> None:
    x = [point.x for point in points]
    shares = [point.right for point in points]
    value, low, high, documents = np.array([(s.share, *s.interval, s.of) for s in shares]).T
    # The widest intervals say the least, so they are the faintest.
    alpha = np.clip(0.75 - (high - low), 0.15, 0.6)
    axes.vlines(x, low, high, color=_COLOUR["right"], linewidth=1.4, alpha=alpha)
    area = 8 + 42 * documents / documents.max()
    axes.scatter(x, value, area, _COLOUR["right"], linewidths=0, clip_on=False, zorder=3)


def _bars(axes: Axes, counts: Ints, colour: str, bottom: Ints | int = 0) -> None:
    centres = (np.arange(BINS) + 0.5) / BINS
    bars = axes.bar(centres, counts, 0.86 / BINS, bottom, color=_COLOUR[colour], linewidth=0)
    for bar in bars:
        bar.set_visible(bar.get_height() > 0)


def _percent_right(axes: Axes) -> None:
    axes.set(ylim=(0, 1), yticks=np.linspace(0, 1, 5), ylabel="right")
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))


def _count_axis(axes: Axes, name: str) -> None:
    axes.set(xlim=(0, 1), xticks=[0, 0.5, 1], xlabel=name, ylabel="answers")
    axes.yaxis.set_major_locator(MaxNLocator(2, integer=True, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(lambda n, _: f"{n / 1000:g}k" if n >= 1000 else f"{n:g}")


def _confidence_axis(axes: Axes) -> None:
    _count_axis(axes, "confidence")
    axes.xaxis.set_major_formatter(PercentFormatter(1, 0))


def _svg(figure: Figure) -> Markup:
    buffer = io.StringIO()
    unsigned = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    figure.savefig(buffer, format="svg", transparent=True, metadata=unsigned)
    svg = buffer.getvalue()
    size = re.findall(r'viewBox="[^"]*"', svg)[0]
    # matplotlib's style sheet would apply to the whole page, and its group ids would repeat.
    svg = re.sub(
        r'<style.*?</style>|(?<=<g) id="[^"]*"', "", svg[svg.index("<defs>") :], flags=re.S
    )
    svg = re.sub(r"(\.\d\d)\d+(?=[ \n\")])(?![^<]*</text>)", r"\1", svg)
    for name, colour in _COLOUR.items():
        svg = svg.replace(colour, f"var(--{name})")
    return Markup(f'<svg {size} aria-hidden="true">' + re.sub(r"\s*\n\s*", " ", svg))
