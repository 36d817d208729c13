"""Erasing users' texts, from the tables and from the file."""
