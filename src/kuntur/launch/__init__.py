"""Starts and stops the daemons of a personal pool."""
