"""Calibrated confidence for LLM classifiers. Importing this package loads no model library."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from harness_plugin.core.errors import SecondlookError

if TYPE_CHECKING:
    from harness_plugin.core.label_set import Label, LabelSet
    from harness_plugin.core.records import Prediction
    from harness_plugin.files.label_set_file import read_label_set
    from harness_plugin.files.predictions_file import read_predictions, write_predictions
    from harness_plugin.pipeline.classifier import Classifier

__all__ = [
    "Classifier",
    "Label",
    "LabelSet",
    "Prediction",
    "SecondlookError",
    "read_label_set",
    "read_predictions",
    "register",
    "write_predictions",
]

_MODULES = {
    "Classifier": "pipeline.classifier",
    "Label": "core.label_set",
    "LabelSet": "core.label_set",
    "Prediction": "core.records",
    "read_label_set": "files.label_set_file",
    "read_predictions": "files.predictions_file",
    "write_predictions": "files.predictions_file",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that every command starts quickly."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def register() -> None:
    """Make lm-eval find secondlook's models and tasks. Calling it again does nothing."""
    from harness_plugin.harness.registration import register_all

    register_all()
