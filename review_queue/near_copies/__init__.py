"""Texts that read almost alike, as those of a flood do: finding them, and how they differ."""
