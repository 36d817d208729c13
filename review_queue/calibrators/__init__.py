"""A task's limits and calibrators: what a lead can do with them, and what `learn` stores."""
