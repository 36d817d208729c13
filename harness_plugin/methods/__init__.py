"""One file per method, each arithmetic on evidence. `core.method_table` lists them."""

from harness_plugin.methods._shared.base import (
    FOLDS,
    Answers,
    LeftOut,
    Method,
    Parameters,
    Training,
)

__all__ = ["FOLDS", "Answers", "LeftOut", "Method", "Parameters", "Training"]
