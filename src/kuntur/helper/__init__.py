"""The root helper of a shared host."""
