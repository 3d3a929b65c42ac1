"""Explains why a job waits, is held or has ended."""
