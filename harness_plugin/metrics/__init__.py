"""Calibration figures with bootstrap standard errors. docs/methods.md defines them."""

from harness_plugin.metrics.all_figures import Figures, figures
from harness_plugin.metrics.by_label import LabelFigures, label_figures

__all__ = ["Figures", "LabelFigures", "figures", "label_figures"]
