"""Looks for faults on this host and in its pool. It changes nothing."""
