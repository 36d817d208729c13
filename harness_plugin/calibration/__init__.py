"""From evidence to predictions: calibrators, their fitting, limits, routing and explanations."""
