"""Import hook."""
