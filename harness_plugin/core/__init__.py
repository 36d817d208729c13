"""What every stage shares: records, questions, label sets, settings and errors."""
