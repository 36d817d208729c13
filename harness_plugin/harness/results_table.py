"""A task's figures with one row for each method. lm-eval's own table has one for each figure."""

from collections.abc import Mapping

_COLUMNS = ("acc", "macro_f1", "ece", "brier", "auroc", "aurc")
HIGHER_IS_BETTER = frozenset({"acc", "macro_f1", "auroc"})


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
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [
        "| " + " | ".join(map(str.ljust, row, widths)) + " |"
        for row in (header, ["-" * width for width in widths], *rows)
    ]
    title = f"{name}: {documents:,} documents with gold labels, ± one standard error"
    return "\n".join(["", title, *lines, ""])
