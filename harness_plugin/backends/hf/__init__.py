"""The only code that imports torch and transformers: questions in, evidence out."""
