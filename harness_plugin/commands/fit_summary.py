"""What `secondlook fit` tells its user about one pool."""

from collections.abc import Iterator

from harness_plugin.calibration.fitting import Goal, Learned, PoolResult
from harness_plugin.calibration.route_counts import left_out_lines
from harness_plugin.core.method_table import LOCAL_METHODS
from harness_plugin.methods.semantic import Semantic
from harness_plugin.metrics import Figures

_COLUMNS = {"acc": "accuracy", "macro_f1": "macro-F1", "ece": "ECE", "aurc": "AURC"}


def summarise(result: PoolResult, goal: Goal) -> Iterator[str]:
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
    if goal.max_error is not None:
        yield from _promise(goal.max_error, goal.confidence, result.learned)
        if still_open := given.audits_open:
            yield (
                f"{still_open:,} audited texts have no label yet. A guarantee assumes that they "
                "are no harder than those that have one."
            )
        if given.partly_labelled:
            yield (
                "A partly labelled file is not a uniform sample. If its labelled lines were "
                "chosen at random, put them in a file of their own."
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


def _promise(max_error: float, confidence: float, learned: Learned) -> Iterator[str]:
    limit, sure = f"{100 * max_error:g}%", f"{100 * confidence:g}%"
    if found := learned.fit.guarantee:
        yield (
            f"Accepting a confidence of {found.threshold:.4f} or more accepts about "
            f"{found.accepted / found.tested:.0%} of texts.\nWith probability {sure}, at most "
            f"{limit} of what is accepted is wrong (in the test, {found.errors:,} of "
            f"{found.accepted:,})."
        )
        return
    if learned.more_labels is None:
        advice = "even the most confident answers are wrong too often. Allow more errors"
    else:
        about = int(float(f"{max(learned.more_labels, 10):.2g}"))
        advice = (
            f"about {about:,} more audited labels could. A higher audit_rate brings them sooner"
        )
    yield f"No threshold meets an error rate of {limit} with probability {sure}; {advice}."
    yield "This calibrator promises no error rate, and routes by review_rate."
