"""Our figures, in the shape of lm-eval's results."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import click

from harness_plugin.core.records import Prediction
from harness_plugin.harness.results_table import HIGHER_IS_BETTER, results_table
from harness_plugin.metrics import figures

_NO_GOLD = "their gold label is missing, or is not one of their choices"


def add_figures(
    results: dict[str, Any],
    predictions: Sequence[Prediction],
    groups: Mapping[str, set[str]],
    methods_left_out: Mapping[str, Mapping[str, str]],
) -> None:
    """Add each task's figures, and each group's over its pooled documents. Say what is left out,
    on standard error and under "left_out" in the results, and print a table for each task or
    group that is not part of a larger one."""
    left_out, tables = {}, []
    for name, tasks in {**{task: {task} for task in methods_left_out}, **groups}.items():
        pooled = [prediction for prediction in predictions if prediction.task in tasks]
        if not pooled:
            continue
        found = figures(pooled)
        results["results"].setdefault(name, {"alias": name}).update(found.values)
        if name in groups:
            table = results.setdefault("groups", {})
            table.setdefault(name, dict(results["results"][name])).update(found.values)
        directions = results["higher_is_better"].setdefault(name, {})
        for metric in {key.partition(",")[0].removesuffix("_stderr") for key in found.values}:
            directions.setdefault(metric, metric in HIGHER_IS_BETTER)
        reasons = {**methods_left_out.get(name, {}), **found.left_out}
        labelled = sum(bool(prediction.gold) for prediction in pooled)
        if 0 < labelled < len(pooled):
            reasons[f"{len(pooled) - labelled:,} of {len(pooled):,} documents"] = _NO_GOLD
        if reasons:
            left_out[name] = reasons
        if not any(tasks < larger for larger in groups.values()):
            tables.append(results_table(name, labelled, found.values))
    results["left_out"] = left_out
    for line in (*_summary(left_out), *filter(None, tables)):
        click.echo(line, err=True)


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
