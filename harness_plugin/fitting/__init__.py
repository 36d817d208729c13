"""Learning from gold labels: cross-fitting in a run, and what `secondlook fit` does."""
