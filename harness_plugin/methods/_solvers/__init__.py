"""The regressions behind the fitted methods."""
