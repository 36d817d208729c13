"""Evidence from a model behind an OpenAI-compatible chat server."""
