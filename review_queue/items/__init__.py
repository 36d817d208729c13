"""Searching items, reading one's history, and purging them."""
