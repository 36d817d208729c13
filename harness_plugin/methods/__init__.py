"""One file per method, each arithmetic on evidence. `core.method_table` lists them."""

from harness_plugin.methods._shared.base import (
    FOLDS,
    MIN_PER_OUTCOME,
    Answers,
    LeftOut,
    Method,
    Parameters,
    Training,
)

__all__ = ["FOLDS", "MIN_PER_OUTCOME", "Answers", "LeftOut", "Method", "Parameters", "Training"]
