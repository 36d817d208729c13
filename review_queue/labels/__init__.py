"""A task's labels: importing those given elsewhere, and renaming, merging and adding."""
