"""Live moderation: texts that arrive one by one, the workers that take them, and appeals."""
