"""What `secondlook fit` tells its user about one pool."""

from collections.abc import Iterator

import numpy as np

from harness_plugin.calibration.fitting import PoolResult, labelled_sample, unseen_labels_warning
from harness_plugin.calibration.guarantee import Guarantee
from harness_plugin.calibration.risk_control.forecast import Forecast, within_reach
from harness_plugin.calibration.route_counts import left_out_lines
from harness_plugin.calibration.rules import Rule
from harness_plugin.core.method_table import LOCAL_METHODS
from harness_plugin.core.settings import Settings
from harness_plugin.methods.semantic import Semantic
from harness_plugin.metrics import Figures
from review_queue.wording import percent

_COLUMNS = {"acc": "accuracy", "macro_f1": "macro-F1", "ece": "ECE", "aurc": "AURC"}


def summarise(result: PoolResult) -> Iterator[str]:
    given, fit = result.given, result.learned.fit
    pool, labels, uniform = given.pool, given.labels, sum(x.uniform for x in given.labels)
    yield (
        f"{pool.name}: {pool.documents:,} documents, {len(labels):,} with labels, "
        f"{uniform:,} of those sampled uniformly."
    )
    if result.after:
        yield f"{'On held-out labels':<22}" + "".join(f"{x:>16}" for x in _COLUMNS.values())
        yield _row("before", result.before)
        yield _row("after", result.after)
        if not uniform:
            yield "No label was sampled uniformly, so these figures may not hold for other texts."
    elif pool.present:
        yield "The labels are too few to learn from, so answers and confidences stay as they are."
    else:
        yield "The lines have no evidence to fit on, so answers and confidences stay as they are."
    if isinstance(semantic := fit.methods.get("semantic"), Semantic) and semantic.tau is not None:
        yield f"semantic: the labels favour tau={semantic.tau:g}."
    if pool.present:
        yield from left_out_lines({x: why for x, why in fit.left_out.items() if x in LOCAL_METHODS})
    yield from unseen_labels_warning(fit, result.learned.taught_labels)
    yield from _by_label(result)
    if result.limits:
        yield from _proven(fit.guarantee) if fit.guarantee else _unproven(result)
        if still_open := given.audits_open:
            yield (
                f"{still_open:,} audited texts have no label yet. A guarantee assumes that they "
                "are no harder than those that have one."
            )
        if given.partly_labelled:
            yield (
                "A partly labelled file is not a uniform sample. If its labelled lines were "
                "chosen at random, put them in a file of their own, or give a table with --uniform."
            )


def _row(when: str, figures: Figures) -> str:
    methods = [key.removeprefix("acc,") for key in figures.values if key.startswith("acc,")]
    method = max(methods, key=lambda name: figures.values[f"acc,{name}"], default="no answers")
    cells = []
    for metric in _COLUMNS:
        value = figures.values.get(f"{metric},{method}")
        error = figures.values.get(f"{metric}_stderr,{method}")
        cells.append(
            "-" if value is None else f"{value:.3f}" + (f" ± {error:.3f}" if error else "")
        )
    return f"{f'  {when} ({method})':<22}" + "".join(f"{cell:>16}" for cell in cells)


def _by_label(result: PoolResult) -> Iterator[str]:
    """Each label's misses and wrong acceptances, on uniform labels that the fit did not see."""
    learned, fit = result.learned, result.learned.fit
    sample = learned.test if fit.guarantee else None
    sample = sample or labelled_sample([x.prediction for x in learned.held_out if x.uniform], fit)
    if not fit.labels or not len(sample):
        return
    rate = Settings().review_rate
    rule = fit.rule or Rule(
        threshold=float(np.quantile(sample.scores.confidence, rate, method="higher"))
    )
    how = (
        "under the guarantee"
        if fit.guarantee
        else f"with the least confident {percent(rate, 0)} reviewed"
    )
    yield f"On {len(sample):,} random texts, {how}:"
    width = max(map(len, [*fit.labels, "label"]))
    yield f"  {'label':<{width}}{'missed':>24}{'wrongly accepted as it':>28}"
    accepted = sample.accepted(rule)
    for column, label in enumerate(fit.labels):
        given = accepted & sample.scores.answers[:, column]
        wrong = _share(int((given & ~sample.gold[:, column]).sum()), int(given.sum()))
        yield f"  {label:<{width}}{_share(*sample.outcomes(rule, label)):>24}{wrong:>28}"


def _share(count: int, total: int) -> str:
    return f"{count:,} of {total:,}" + (f" ({percent(count / total, 1)})" if total else "")


def _proven(found: Guarantee) -> Iterator[str]:
    terms = [f"a confidence of {found.threshold:.4f} or more"] if found.max_error else []
    terms += [f"a probability of {x!r} up to {p:.4g}" for x, p in found.cutoffs.items()]
    share = found.accepted / found.tested
    yield f"Accepting {' and '.join(terms)} accepts about {percent(share, 0)} of texts."
    yield f"With {found.limits} (in the test, {found.counts()})."


def _unproven(result: PoolResult) -> Iterator[str]:
    limits, test = result.limits, result.learned.test
    yield f"No threshold meets the limit that, with {limits}."
    if not test:
        yield "Only a uniform sample can prove it. In a queue, `secondlook learn` needs none."
    else:
        forecast = Forecast(test, limits)
        if needed := forecast.labels_needed():
            more = int(float(f"{max(round(needed / result.learned.test_share, -1), 10):.2g}"))
            yield f"It should take about {more:,} more audited labels."
        elif forecast.out_of_reach():
            yield "With this model that is out of reach, since its surest answers fail too often."
            for limit, share in within_reach(test, limits):
                yield f"{limit.option} is within reach, and would accept about {percent(share, 0)}."
        else:
            yield "More audited labels may prove it, but these are too few to say how many."
    yield "Nothing is guaranteed with this calibrator, and it routes by review_rate."
