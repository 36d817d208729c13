"""Searching items, reading one's history, and ruling on one or on many."""
