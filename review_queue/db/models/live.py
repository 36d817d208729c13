"""The tables of texts that wait for a model, and of workers, webhooks and appeals."""
