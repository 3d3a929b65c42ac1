"""Finds the machine's GPUs, with a module for each vendor."""
