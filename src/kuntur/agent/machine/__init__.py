"""Finds out what this machine has."""
