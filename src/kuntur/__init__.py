"""Kuntur, a high-throughput batch system that reads HTCondor's submit files."""

__version__ = "0.1.0"
