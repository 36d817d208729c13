"""The tables of calibrators, and of each task's limits."""
