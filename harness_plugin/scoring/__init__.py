"""Scoring users' own texts, without lm-eval: `secondlook score` and the Python API."""
