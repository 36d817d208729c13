"""Calibrated confidence for LLM classifiers. Importing this package loads no model library."""

from harness_plugin.errors import SecondlookError

__all__ = ["SecondlookError", "register"]


def register() -> None:
    """Make lm-eval find secondlook's models and tasks. Calling it again does nothing."""
    from harness_plugin.harness.registration import register_all

    register_all()
