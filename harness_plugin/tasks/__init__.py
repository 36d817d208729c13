"""The bundled tasks: label sets, task definitions and their data."""
