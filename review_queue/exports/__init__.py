"""Taking verdicts and predictions out of the queue as a file."""
