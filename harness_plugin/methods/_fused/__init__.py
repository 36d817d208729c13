"""The stages of `fused`."""
