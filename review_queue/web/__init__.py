"""The review site and its JSON API."""
