"""Indexes and caches that rule slots out quickly."""
