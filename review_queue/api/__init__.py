"""The JSON API, for a platform that feeds the queue and acts on its verdicts."""
