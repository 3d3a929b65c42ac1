"""Reads options, and the jobs and pools that they name."""
