"""Prints tables, ads and progress."""
