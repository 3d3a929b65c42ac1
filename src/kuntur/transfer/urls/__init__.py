"""The built-in plugin for URLs."""
