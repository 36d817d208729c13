"""Tasks, their settings and guidelines, and the pages for them."""
