"""Checking the lines of a predictions file, and storing them as items."""
