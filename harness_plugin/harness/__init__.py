"""The only code that imports lm_eval: registration, model wrappers and result injection."""
