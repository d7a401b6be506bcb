"""Small helpers that every layer uses, and that know nothing of statistics."""
