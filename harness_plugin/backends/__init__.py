"""Back ends, which turn documents into evidence."""
