"""Draining, sleeping and broken machines, and the demand for more."""
