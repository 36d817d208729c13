"""Webhooks, which send each entry of the verdict feed to a platform."""
