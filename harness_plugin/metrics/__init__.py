"""Calibration figures with bootstrap standard errors. docs/methods.md defines them."""

from harness_plugin.metrics.all_figures import Figures, figures

__all__ = ["Figures", "figures"]
