"""Our figures, in the shape of lm-eval's results and as a table with one row for each method."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import click

from harness_plugin.core.records import Prediction
from harness_plugin.metrics import LabelFigures, figures, label_figures
from harness_plugin.metrics.all_figures import methods_of

_COLUMNS = ("acc", "macro_f1", "ece", "brier", "auroc", "aurc")
HIGHER_IS_BETTER = frozenset({"acc", "macro_f1", "macro_f1_several", "auroc"})
_NO_GOLD = "their gold label is missing, or is not one of their choices"


def add_figures(
    results: dict[str, Any],
    predictions: Sequence[Prediction],
    groups: Mapping[str, set[str]],
    methods_left_out: Mapping[str, Mapping[str, str]],
    keys: Mapping[str, str],
) -> None:
    """Add each task's figures, and each group's over its pooled documents. Say what is left out,
    on standard error and under "left_out" in the results, and print a table for each task or
    group that is not part of a larger one."""
    left_out, tables = {}, []
    for name, pooled, is_outermost in _pools(predictions, groups):
        found = figures(pooled)
        key = keys.get(name, name)
        results["results"].setdefault(key, {"alias": name}).update(found.values)
        if name in groups:
            table = results.setdefault("groups", {})
            table.setdefault(name, dict(results["results"][name])).update(found.values)
        directions = results["higher_is_better"].setdefault(key, {})
        for metric in {x.partition(",")[0].removesuffix("_stderr") for x in found.values}:
            directions.setdefault(metric, metric in HIGHER_IS_BETTER)
        reasons = {**methods_left_out.get(name, {}), **found.left_out}
        labelled = sum(bool(prediction.gold) for prediction in pooled)
        if 0 < labelled < len(pooled):
            reasons[f"{len(pooled) - labelled:,} of {len(pooled):,} documents"] = _NO_GOLD
        if reasons:
            left_out[name] = reasons
        if is_outermost:
            tables.append(results_table(name, labelled, found.values))
        if by_label := {x: own for x in methods_of(pooled) if (own := label_figures(pooled, x))}:
            results.setdefault("by_label", {})[name] = {
                method: {label: x._asdict() for label, x in own.items()}
                for method, own in by_label.items()
            }
            if is_outermost and pooled[0].scores and (method := pooled[0].method) in by_label:
                tables.append(_label_table(f"{name}: by label, for {method}", by_label[method]))
    results["left_out"] = left_out
    for line in (*_summary(left_out), *filter(None, tables)):
        click.echo(line, err=True)


def show_before_hints(
    predictions: Sequence[Prediction], groups: Mapping[str, set[str]], methods: Collection[str]
) -> None:
    for name, pooled, is_outermost in _pools(predictions, groups):
        if is_outermost:
            found = figures(pooled).values
            values = {key: x for key, x in found.items() if key.partition(",")[2] in methods}
            labelled = sum(bool(prediction.gold) for prediction in pooled)
            if table := results_table(f"{name}, before the hints", labelled, values):
                click.echo(table, err=True)
    click.echo(
        "Now come the hints, which only calidist and fused read. distractors=0 leaves them out.",
        err=True,
    )


def results_table(name: str, documents: int, values: Mapping[str, float]) -> str | None:
    """`values` are by "metric,method", of this many `documents` with gold labels."""
    known = [key.split(",") for key in values if key.partition(",")[0] in _COLUMNS]
    methods = dict.fromkeys(method for _, method in known)
    metrics = [metric for metric in _COLUMNS if any(metric == found for found, _ in known)]
    if not methods:
        return None

    def cell(metric: str, method: str) -> str:
        value, error = (values.get(f"{key},{method}") for key in (metric, f"{metric}_stderr"))
        if value is None:
            return "-"
        return f"{value:.3f}" if error is None else f"{value:.3f} ± {error:.3f}"

    header = ["method", *(f"{x} {'↑' if x in HIGHER_IS_BETTER else '↓'}" for x in metrics)]
    rows = [[method, *(cell(metric, method) for metric in metrics)] for method in methods]
    title = f"{name}: {documents:,} documents with gold labels, ± one standard error"
    return _table(title, header, rows)


def _label_table(title: str, by_label: Mapping[str, LabelFigures]) -> str:
    rows = [
        [label, f"{texts:,}", *("-" if x is None else f"{x:.3f}" for x in values)]
        for label, (texts, *values) in by_label.items()
    ]
    return _table(title, ["label", "texts", "auc ↑", "f1 ↑", "ece ↓"], rows)


def _table(title: str, header: list[str], rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [
        "| " + " | ".join(map(str.ljust, row, widths)) + " |"
        for row in (header, ["-" * width for width in widths], *rows)
    ]
    return "\n".join(["", title, *lines, ""])


def _pools(
    predictions: Sequence[Prediction], groups: Mapping[str, set[str]]
) -> Iterator[tuple[str, list[Prediction], bool]]:
    """Each task and group with its predictions, and whether it is part of no larger group."""
    for name, tasks in {**{x.task: {x.task} for x in predictions}, **groups}.items():
        if pooled := [prediction for prediction in predictions if prediction.task in tasks]:
            yield name, pooled, not any(tasks < larger for larger in groups.values())


def _summary(left_out: Mapping[str, Mapping[str, str]]) -> list[str]:
    """One line for each reason, however many subtasks and methods share it."""
    by_reason: defaultdict[str, tuple[dict[str, None], dict[str, None]]]
    by_reason = defaultdict(lambda: ({}, {}))
    for task, reasons in left_out.items():
        for what, reason in reasons.items():
            by_reason[reason][0][task] = by_reason[reason][1][what] = None
    return [
        f"Left out of {_some(list(tasks))}: {_some(list(names))} ({reason.rstrip('.')})."
        for reason, (tasks, names) in by_reason.items()
    ]


def _some(names: list[str]) -> str:
    return "; ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
