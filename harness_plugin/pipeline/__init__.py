"""From documents to routed predictions, for lm-eval, `secondlook score` and `Classifier`."""
